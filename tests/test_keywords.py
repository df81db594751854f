"""Type checkers, editors and `help()` see every keyword of the Python API."""

import inspect
import pydoc
from annotationlib import Format, get_annotations
from typing import Literal, get_args, get_origin, is_typeddict

import pytest

import logitserve
from logitserve import keywords
from logitserve.options import Options


def list_functions_with_options():
    members = [getattr(logitserve, name) for name in logitserve.__all__]
    members += [member for owner in (logitserve.Model, logitserve.Client) for member in vars(owner).values()]
    functions = filter(inspect.isfunction, members)
    return [function for function in functions if "options" in get_annotations(function, format=Format.STRING)]


def get_keyword_types(function):
    [typed_dict] = get_args(get_annotations(function, format=Format.FORWARDREF)["options"])
    return get_annotations(typed_dict)


def list_literals(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for argument in get_args(annotation) for value in list_literals(argument)}


def list_subclasses(parent):
    return [each for child in parent.__subclasses__() for each in (child, *list_subclasses(child))]


@pytest.mark.parametrize("function", list_functions_with_options(), ids=lambda function: function.__qualname__)
def test_the_typed_keywords_are_the_declared_options(function):
    named = get_annotations(function, format=Format.STRING).keys() | {"self"}
    declared = inspect.signature(function).parameters.keys() - named
    assert get_keyword_types(function).keys() == declared, f"Update the TypedDicts in {keywords.__name__}."


@pytest.mark.parametrize("typed_dict", list(filter(is_typeddict, vars(keywords).values())))
def test_a_keyword_has_the_choices_of_its_option(typed_dict):
    types = get_annotations(typed_dict)
    [group] = [group for group in list_subclasses(Options) if group.model_fields.keys() == types.keys()]
    for name, field in group.model_fields.items():
        assert list_literals(types[name]) == list_literals(field.annotation), name


def test_help_describes_each_keyword():
    text = pydoc.render_doc(logitserve.train, renderer=pydoc.plaintext)
    assert "skip_rows=None" in text and "target: The column to predict." in text and "**options" not in text
