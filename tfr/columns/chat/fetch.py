"""Find a column's chat template, and check it before any row is read."""

import json
from pathlib import Path

import msgspec

from tfr.columns.tokens.config import read_beside
from tfr.columns.tokens.library import Tokenizer
from tfr.columns.tokens.spec import ChatSpec
from tfr.columns.types.tokens import Tokens
from tfr.errors import UsageError, import_extra

_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_TEMPLATE_HINT = "`chat` the path of a template, as in chat=template.jinja"


class _NamedTemplate(msgspec.Struct):
    name: str
    template: str


class _Config(msgspec.Struct):
    chat_template: str | list[_NamedTemplate] | None = None


def read_template_file(path: str) -> dict[str, str]:
    try:
        return {"default": Path(path).read_text("utf-8-sig")}
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"can't read the chat template {path} ({error}). Give {_TEMPLATE_HINT}, in UTF-8."
        ) from None


def read_templates(path: str, hub_name: str | None, has_tools: bool) -> dict[str, str]:
    """Read a tokenizer's templates, by name. As in transformers, template files override the config."""
    names = list(_FILES)[: 1 + has_tools]
    files = {
        name: read_beside(path, hub_name, _FILES[name], lambda content: content.decode("utf-8-sig"))
        for name in names
    }
    found = {name: template for name, template in files.items() if template}
    if "default" not in found:
        found = (read_beside(path, hub_name, "tokenizer_config.json", _in_config) or {}) | found
    return {name: found[name] for name in names if found.get(name)}


def _in_config(content: bytes) -> dict[str, str]:
    listed = msgspec.convert(json.loads(content), _Config).chat_template
    return (
        {entry.name: entry.template for entry in listed}
        if isinstance(listed, list)
        else {"default": listed or ""}
    )


def chat_spec(
    column: Tokens, templates: dict[str, str], roles: dict[str, str], tokenizer: Tokenizer
) -> ChatSpec:
    """Check a column's templates. `roles` maps each token role, such as "eos", to the token's text."""
    if "default" not in templates:
        raise UsageError(
            f"the tokenizer {column.tokenizer!r} has no chat template. Use the tokenizer of an "
            f"instruction-tuned model, or give {_TEMPLATE_HINT}."
        )
    import_extra("jinja2", "tokens", "The key `chat`")
    from tfr.columns.chat.template import load_template

    variables = tuple(sorted((f"{role}_token", text) for role, text in roles.items()))
    tokens = tuple(token.content for token in tokenizer.added.values() if not token.content.isspace())
    spec = ChatSpec(templates, variables, tokens)
    names = set().union(
        *(load_template(source, variables, tokens).program.names for source in templates.values())
    )
    if "messages" not in names:
        raise UsageError(
            f"the chat template never reads `messages`. Give {_TEMPLATE_HINT} (Jinja, not JSON)."
        )
    if column.tools and "tools" not in names:
        raise UsageError(
            f"the chat template would leave out the `tools`. Remove that key, or give {_TEMPLATE_HINT}."
        )
    if "eos_token" in names and "eos" not in roles:
        raise UsageError(
            "the chat template uses eos_token, but the tokenizer does not define it. Set it in a "
            "tokenizer_config.json beside the tokenizer, or write the token in the template."
        )
    return spec
