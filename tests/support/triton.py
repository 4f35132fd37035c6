"""Shorthands for Triton's own client."""

import queue

import pytest

grpcclient = pytest.importorskip("tritonclient.grpc")
utils = pytest.importorskip("tritonclient.utils")


def tensors(**arrays):
    return [
        grpcclient.InferInput(name, array.shape, utils.np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def status_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except utils.InferenceServerException as error:
        return error.status().removeprefix("StatusCode.")
    return "OK"


def start_stream(client, **options):
    """Gives the queue that each result or error arrives in."""
    answers = queue.SimpleQueue()
    client.start_stream(lambda result, error: answers.put(error or result), **options)
    return answers
