"""A second process that runs statements on values sent through multiprocessing."""

import multiprocessing
import pickle


def _serve(connection):
    from cuda import gpu

    lasting = {"gpu": gpu, "pickle": pickle}
    while request := connection.recv():
        statements, values = request
        lasting.update(values)
        exec(statements, lasting)
        result = lasting.pop("result", None)
        for name in values:
            del lasting[name]
        del request, values
        connection.send(result)
        del result


class Worker:
    """Variables last from one `run` to the next, but for the values sent."""

    def __enter__(self):
        spawn = multiprocessing.get_context("spawn")
        self._connection, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        return self

    def run(self, statements, **values):
        """Return what the statements leave in `result`."""
        self._connection.send((statements, values))
        return self._connection.recv()

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()
