"""Prints the public names of whichever `tensorrt` is on the path, as JSON: each with its signatures, if any."""

import inspect
import json
import re

import tensorrt


def signatures(function):
    """Lists of parameter names. pybind11 has them only in the docstring, one line for each overload."""
    if inspect.isfunction(function):
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
        return [[p.name for p in parameters], [p.name for p in parameters if p.default is p.empty]]
    found = []
    for line in re.findall(r"(?m)^(?:\d+\. )?\w+\((.*)\) ->", function.__doc__ or ""):
        flat = re.sub(r"<.*?>|\[.*?\]", "", line)
        parameters = [(name, "=" in rest) for name, rest in re.findall(r"(\w+): ([^,]*)", flat) if name != "self"]
        required = sum(not has_default for _, has_default in parameters)
        found += [[name for name, _ in parameters[:count]] for count in range(required, len(parameters) + 1)]
    return found


def surface(owner, prefix=""):
    for name in dir(owner):
        member = inspect.getattr_static(owner, name, None)
        if name.startswith("_") or inspect.ismodule(member) or (prefix and hasattr(int, name)):
            continue
        is_function = inspect.isfunction(member) or type(member).__name__ in (
            "instancemethod",
            "builtin_function_or_method",
        )
        yield prefix + name, signatures(getattr(owner, name)) if is_function else None
        if inspect.isclass(member) and prefix.count(".") < 2:
            yield from surface(member, f"{prefix}{name}.")


print(json.dumps(dict(surface(tensorrt))))
