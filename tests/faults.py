"""Stand-ins for other machines, and for their failures."""

import pickle
import threading
from concurrent.futures import Executor, Future

import pytest


class CrashError(Exception):
    pass


class Elsewhere(Executor):
    """Pickles everything both ways, as a cluster would. It crashes after `lifetime` tasks."""

    def __init__(self, lifetime=None):
        self.tasks, self.bytes_sent, self._lifetime = 0, 0, lifetime
        self._lock = threading.Lock()

    def submit(self, function, /, *arguments):
        future = Future()
        with self._lock:
            try:
                if arguments and self.tasks == self._lifetime:
                    raise CrashError
                sent = pickle.dumps((function, arguments))
                self.bytes_sent += len(sent)
                function, arguments = pickle.loads(sent)
                answer = pickle.loads(pickle.dumps(function(*arguments)))
            except Exception as error:
                future.set_exception(error)
            else:
                self.tasks += isinstance(answer, bytes)
                future.set_result(answer)
        return future


def interrupted(call, path, share=0.6):
    """`call(executor=, checkpoint=)`, crashed after a share of its tasks, and then resumed."""
    whole, rest = Elsewhere(), Elsewhere()
    call(executor=whole, checkpoint=None)
    with pytest.raises(CrashError):
        call(executor=Elsewhere(max(1, int(share * whole.tasks))), checkpoint=path)
    result = call(executor=rest, checkpoint=path)
    assert 0 < rest.tasks < whole.tasks
    return result
