"""Vets a `torch.export` archive, since PyTorch's loader would run whatever code is in it."""

import ast
import io
import json
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

from detect_jax.core.errors import InputError

_PLAIN_MEMBER = re.compile(
    r"archive_format|archive_version|byteorder|\.data/\w+|extra/[\w.]+"
    r"|data/weights/weight_\d+|data/constants/tensor_\d+"
)
_TABLE = re.compile(r"models/\w+\.json|data/(weights|constants)/\w+_config\.json")
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|torchvision|higher_order)\.\w+(\.\w+)?|torch\.sym_[a-z]+"
    r"|_operator\.(getitem|add|sub|mul|floordiv|truediv|mod|neg|pow|eq|ne|[lg][te]|and_|or_)"
    r"|math\.(floor|ceil|trunc)"
)
_FILE_OPERATOR = re.compile(r"\.(from_file|save)\b")
_TENSOR_NAME = re.compile(
    r"torch\._utils _rebuild_(tensor_v[23]|parameter)|torch \w+Storage|collections OrderedDict"
)
_WORD = re.compile(r"[\w.,:+>\- ]*")  # names go into generated Python source
_FORMULA_NODES = (ast.Expression, ast.Call, ast.keyword, ast.UnaryOp, ast.USub, ast.Load)


def require_inert(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name = member.partition("/")[2]
            if _TABLE.fullmatch(name):
                _check(json.loads(archive.read(member)), "")
            elif re.fullmatch(r"data/sample_inputs/\w+\.pt", name):
                _check_tensors(archive.read(member))
            else:
                _require(_PLAIN_MEMBER.fullmatch(name), member)


def _require(harmless: Any, what: str) -> None:
    if not harmless:
        raise InputError(
            f"it holds {what[:80]!r}, which could run code. If you trust the file, load it in a "
            "function of your own, and give that as package.module:function"
        )


def _check(value: Any, key: str) -> None:
    if key == "metadata":  # stack traces and the like, which are only shown
        _require(all(name != "custom" or value[name] == "{}" for name in value), "custom metadata")
    elif isinstance(value, dict):
        for name, inner in value.items():
            _require(_WORD.fullmatch(name), name)
            _check(inner, name)
    elif isinstance(value, list):
        for inner in value:
            _check(inner, key)
    elif key in ("use_pickle", "as_custom_obj"):
        _require(not value, "a pickled object")
    elif isinstance(value, str):
        _require(_harmless(value, key), value)


def _harmless(text: str, key: str) -> Any:
    if key in ("target", "as_operator"):
        return _OPERATOR.fullmatch(text) and not _FILE_OPERATOR.search(text)
    if key == "expr_str":
        return all(map(_is_formula_node, ast.walk(ast.parse(text, mode="eval"))))
    if key == "guards_code":  # comparisons of the input's sizes
        return re.fullmatch(r"(L\['\w+'\]\.size\(\)\[\d\]|[\d\s()<>=!+\-*/%]|and|or)*", text)
    if key in ("in_spec", "out_spec"):  # the two kinds of node that import a module
        return "defaultdict" not in text and "__enum__" not in text and "\\u" not in text
    if key == "path_name":
        return re.fullmatch(r"(weight|tensor)_\d+", text)
    return _WORD.fullmatch(text)


def _is_formula_node(node: ast.AST) -> bool:
    """A size is a call of SymPy's classes on numbers and symbols."""
    if isinstance(node, ast.Name):
        return node.id[0].isupper()
    if isinstance(node, ast.Constant):
        return bool(re.fullmatch(r"[\w.+-]+", str(node.value)))
    return isinstance(node, _FORMULA_NODES)


def _check_tensors(content: bytes) -> None:
    if not content:
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _require(content.startswith(b"PK"), "sample inputs that are no archive")
        for member in archive.infolist():
            if member.filename.lower().endswith(".pkl"):
                for opcode, argument, _ in pickletools.genops(archive.read(member)):
                    if opcode.name in ("GLOBAL", "STACK_GLOBAL", "INST", "EXT1", "EXT2", "EXT4"):
                        _require(_TENSOR_NAME.fullmatch(str(argument)), str(argument))
