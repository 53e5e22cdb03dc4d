"""What the simulator needs from the headers. It is made from the model, never from the plan."""
