"""Turning the recording of gradients on and off, for the current thread."""

from __future__ import annotations

from _thread import get_ident

from keel._keel import _set_grad_enabled, is_grad_enabled

# Importing typing would take longer than all the rest of `import keel`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any, Self, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])


class _GradMode:
    """A context manager and a decorator."""

    _enabled: bool

    def __init__(self) -> None:
        self._by_thread: dict[int, list[bool]] = {}

    @property
    def _outer(self) -> list[bool]:
        """The modes to go back to on this thread, since threads may share one instance."""
        return self._by_thread.setdefault(get_ident(), [])

    def __enter__(self) -> None:
        self._outer.append(is_grad_enabled())
        _set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _set_grad_enabled(self._outer.pop())

    def __call__(self, function: Function) -> Function:
        import functools
        import inspect

        def call(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self._enabled):
                return function(*args, **kwargs)

        # The caller's own mode holds while the generator is suspended.
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with set_grad_enabled(self._enabled):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as thrown:
                    resume, message = generator.throw, thrown

        wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
        functools.update_wrapper(wrapper, function)
        decorated: Function = wrapper
        return decorated


class _FixedMode(_GradMode):
    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        """Lets the class itself be a decorator, with no parentheses."""
        if function is None:
            return super().__new__(cls)
        decorated: Any = cls()(function)
        return decorated  # type: ignore[no-any-return]


class no_grad(_FixedMode):
    """Within this, ops on the current thread record no gradients."""

    _enabled = False


class enable_grad(_FixedMode):
    """Within this, ops on the current thread record gradients, even inside no_grad."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Sets the current thread's mode at once. In a `with`, restores it afterwards."""

    def __init__(self, mode: bool) -> None:
        super().__init__()
        self._enabled = mode
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        if self._outer:
            self.__exit__()
        return super().__call__(function)
