"""Protobuf's text format, read without a schema, so that fields we do not know can be listed."""

import re
from typing import Any

from google.protobuf import text_format

# Each field's values, in order. A value is text or another message.
Message = dict[str, list[Any]]


def parse(text: str) -> Message:
    """Raises ValueError with the line and the cause."""
    try:
        return _message(text_format.Tokenizer(text.split("\n")), end="")
    except (text_format.ParseError, RecursionError) as error:
        raise ValueError(f"it is not valid protobuf text: {error}") from None


def _message(tokens: Any, end: str) -> Message:
    message: Message = {}
    while not (tokens.TryConsume(end) if end else tokens.AtEnd()):
        values = message.setdefault(tokens.ConsumeIdentifier(), [])
        tokens.TryConsume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return message


def _value(tokens: Any) -> Message | str:
    for start, end in ("{}", "<>"):
        if tokens.TryConsume(start):
            return _message(tokens, end)
    word: str = tokens.token
    if word.startswith(('"', "'")):
        return str(tokens.ConsumeString())
    if not re.match(r"[\w.+-]", word):
        raise tokens.ParseError("Expected a value.")
    tokens.NextToken()
    return word
