"""The milliseconds of each forward of a module, on the host's clock or a CUDA device's."""

import itertools
import threading
import time
from array import array
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

MOST_TIMES = 100_000
#: Events hold driver memory, so the host waits once it is this many forwards ahead of the device.
MOST_PENDING = 1024


def cuda_device(module: torch.nn.Module) -> torch.device | None:
    """Where the module's work may be queued. One without tensors of its own may use the current device."""
    if not torch.cuda.is_initialized():
        return None
    has_tensors = False
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        if tensor.is_cuda:
            return tensor.device
        has_tensors = True
    return None if has_tensors else torch.device("cuda", torch.cuda.current_device())


def is_capturing() -> bool:
    """Whether work is being recorded into a CUDA graph. It takes no time then, and nothing may wait."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


class _Start(NamedTuple):
    device: torch.device | None
    event: Any
    seconds: float


class _Thread(threading.local):
    #: The engine is timing this thread's forward itself, so the hooks must not.
    muted = False
    start: _Start | None = None


def _record(device: torch.device) -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record(torch.cuda.current_stream(device))
    return event


class Timer:
    """Hooks see the forwards that do not pass through the engine, such as the steps of `generate`."""

    def __init__(self) -> None:
        self._enabled = False
        self._use_events = False
        self._hooks: list[Any] = []
        self._thread = _Thread()
        self._lock = threading.Lock()
        self._ring = array("d")  # Allocated once, so that unread times take no new memory.
        self._added = 0
        self._pending: deque[tuple[Any, Any]] = deque()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a hooked module gets a timer that is off.
        return Timer, ()

    def enable(self, module: torch.nn.Module, use_events: bool) -> None:
        with self._lock:
            # TorchScript modules take no hooks.
            if not self._enabled and not isinstance(module, torch.jit.ScriptModule):
                self._hooks = [
                    module.register_forward_pre_hook(self._before),
                    module.register_forward_hook(self._after),
                ]
            self._ring = self._ring or array("d", [0]) * MOST_TIMES
            self._enabled, self._use_events = True, use_events

    def disable(self) -> None:
        with self._lock:
            self._enabled = False
            while self._hooks:
                self._hooks.pop().remove()
            self._added = 0
            self._pending.clear()

    def take(self) -> list[float]:
        with self._lock:
            if not self._enabled:
                raise RuntimeError("model_times: profiling is off; call profile_model_time() first")
            self._resolve(leave=0)
            added, self._added = self._added, 0
            return [self._ring[index % MOST_TIMES] for index in range(max(0, added - MOST_TIMES), added)]

    def timed(self, module: torch.nn.Module, work: Callable[[], Any]) -> Any:
        """Counts `work` as one forward, unless it raises."""
        if not self._enabled or self._thread.muted or is_capturing():
            return work()
        start = self._begin(module)
        result = self.untimed(work)
        self._end(start)
        return result

    def untimed(self, work: Callable[[], Any]) -> Any:
        was_muted, self._thread.muted = self._thread.muted, True
        try:
            return work()
        finally:
            self._thread.muted = was_muted

    def _before(self, module: torch.nn.Module, _inputs: object) -> None:
        # This replaces the start of a forward that raised.
        if self._enabled and not self._thread.muted:
            self._thread.start = None if is_capturing() else self._begin(module)

    def _after(self, *_: object) -> None:
        start, self._thread.start = self._thread.start, None
        if start is not None and not self._thread.muted:
            self._end(start)

    def _begin(self, module: torch.nn.Module) -> _Start:
        device = cuda_device(module)
        if device is not None:
            if self._use_events:
                return _Start(device, _record(device), 0)
            torch.cuda.synchronize(device)  # Work that was queued earlier is not this forward's.
        return _Start(device, None, time.perf_counter())

    def _end(self, start: _Start) -> None:
        if start.device is not None and start.event is not None:
            pair = start.event, _record(start.device)
            with self._lock:
                if self._enabled:
                    self._pending.append(pair)
                    self._resolve(leave=MOST_PENDING)
            return
        if start.device is not None:
            torch.cuda.synchronize(start.device)
        milliseconds = (time.perf_counter() - start.seconds) * 1e3
        with self._lock:
            if self._enabled:
                self._resolve(leave=0)  # Keeps the order when the clock has been changed.
                self._add(milliseconds)

    def _resolve(self, leave: int) -> None:
        while len(self._pending) > leave:
            first, last = self._pending.popleft()
            last.synchronize()
            self._add(first.elapsed_time(last))

    def _add(self, milliseconds: float) -> None:
        self._ring[self._added % MOST_TIMES] = milliseconds
        self._added += 1
