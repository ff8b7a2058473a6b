"""Run a chat template as transformers does, in a sandbox: it is untrusted code."""

import ctypes
import json
import resource
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tfr.columns.base import BadValueError
from tfr.errors import UsageError

MARKER = "\ud800"  # printed at both ends of a `{% generation %}` block; valid text never contains it
_TODAY = datetime(2025, 1, 1)
_SECONDS, _TICK = 10, 0.05  # for one rendering
_MAX_MEMORY = (1 << 30) // (1 if sys.platform == "darwin" else 1024)  # in the unit of `ru_maxrss`
_MAX_ITEMS, _MAX_BITS = 1 << 26, 1 << 16  # in the result of `*` or `**`
_LOOP_ATTRIBUTES, _DICT_ATTRIBUTES = frozenset(["first", "last", "index", "index0"]), frozenset(dir(dict))

_renderings = Counter[int]()  # by thread


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        first, last = (nodes.Output([nodes.Name("_marker", "load")]) for _ in range(2))
        return nodes.Scope([first, *body, last]).set_lineno(line)


class _Namespace(Namespace):
    """A namespace that refuses special methods, which could give a template access to Python's internals."""

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace can't have the attribute {name!r}")
        super().__setitem__(name, value)


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])  # the watchdog can't interrupt these

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        self._is_safe: dict[tuple[type, str], bool] = {}
        self.filters["tojson"] = _to_json
        self.globals |= {
            "raise_exception": _raise,
            "strftime_now": lambda format: _TODAY.strftime(format),
            "namespace": _namespace,
            "dict": lambda *pairs, **keys: dict(*pairs, **keys),  # the class could change any dict
        }
        del self.filters["random"], self.globals["lipsum"]  # two runs would differ

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A fast path for lookups such as `loop.first` and `message.role`, which take most of the time."""
        if type(obj) is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Cache Jinja's check, which is slow and depends only on the type and the name."""
        if (key := (type(obj), attr)) not in self._is_safe:
            self._is_safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._is_safe[key]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            is_huge = bits > _MAX_BITS
        else:
            sizes = [
                len(operand) if isinstance(operand, str | list | tuple) else operand
                for operand in (left, right)
            ]
            is_huge = all(isinstance(size, int) for size in sizes) and sizes[0] * sizes[1] > _MAX_ITEMS
        if is_huge:
            raise SecurityError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Replace Jinja's `tojson`, which escapes HTML characters."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _namespace(*pairs: Any, **keys: Any) -> Namespace:
    namespace = _Namespace()
    for name, value in dict(*pairs, **keys).items():
        namespace[name] = value
    return namespace


class Program:
    """A compiled template. Create and use it inside `watchdog`."""

    def __init__(self, source: str, variables: dict[str, str]) -> None:
        environment = _Environment()
        try:
            tree = environment.parse(source)
            self._template = environment.from_string(source)
            self.names = meta.find_undeclared_variables(tree)  # the variables that the template reads
        except TemplateSyntaxError as error:
            raise UsageError(f"line {error.lineno} of the chat template is wrong: {error.message}") from None
        except (SyntaxError, RecursionError):
            raise UsageError("the chat template is nested too deeply, or is not valid Jinja.") from None
        self.has_generation_blocks = "_marker" in self.names
        self._variables = environment.globals | variables | {"documents": None}

    def render(self, messages: list[Any], tools: Any, prompts: bool = False, marker: str = "") -> str:
        """With `prompts`, the text ends with the header of the assistant's next turn."""
        _renderings[threading.get_ident()] += 1
        template = self._template
        given = {"messages": messages, "tools": tools, "add_generation_prompt": prompts, "_marker": marker}
        try:  # `Template.render` takes twice as long for a short chat
            context = Context(template.environment, self._variables | given, None, template.blocks)
            return "".join(template.root_render_func(context))
        except Exception as error:  # it may raise any kind
            raise BadValueError(
                f"the chat template raised {str(error) or type(error).__name__!r:.300}"
            ) from None


class _Stopped(BaseException):
    """No `except Exception` in Jinja catches this."""


@contextmanager
def watchdog() -> Iterator[None]:
    """Fail the run if one rendering in this thread takes too much time or memory.

    Rejecting just the row would make the output depend on the machine's speed. The watchdog is a thread
    because a signal would reach only the main thread.
    """
    thread, done = threading.get_ident(), threading.Event()

    def watch() -> None:
        rendering, ticks, memory = -1, 0, 0
        while not done.wait(_TICK):  # count ticks, not clock time, since the process may be suspended
            ticks, peak = ticks + 1, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            if rendering != _renderings[thread]:
                rendering, ticks, memory = _renderings[thread], 0, peak
            elif ticks * _TICK > _SECONDS or peak - memory > _MAX_MEMORY:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Stopped))
                return

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        try:
            watcher.start()
            yield
        finally:
            done.set()
            watcher.join()
    except _Stopped:
        raise UsageError(
            f"the chat template was stopped: one chat needed over {_SECONDS} seconds or 1 GiB of memory. "
            "Look for an endless loop, or give `chat` the path of another template."
        ) from None
