"""From source to an image. Nothing here touches a device."""
