"""Calls of BridgeStan's C interface, as functions of a frame.

The frame's data are the addresses below. On any error the count stays at RAISED, and Python then
repeats the call to learn the message.
"""

from samplers.native.frame import Frame
from samplers.native.struct import call_for_status, call_for_word

MODEL, FUNCTION, COUNT, NEW_GENERATOR, END_GENERATOR = range(5)
YES = 1
NO_MESSAGE = 0


def log_density(frame: Frame) -> float:
    data, values, results = frame.data.arrays, frame.values.ctypes.data, frame.results.ctypes.data
    if not call_for_status(data[FUNCTION], data[MODEL], YES, YES, values, results, NO_MESSAGE):
        frame.count = 1
    return 0.0


def gradient(frame: Frame) -> float:
    data, values, results = frame.data.arrays, frame.values.ctypes.data, frame.results.ctypes.data
    derivatives = frame.results[1:].ctypes.data
    if not call_for_status(
        data[FUNCTION], data[MODEL], YES, YES, values, results, derivatives, NO_MESSAGE
    ):
        frame.count = data[COUNT]
    return 0.0


def derived(frame: Frame) -> float:
    """All that Stan stores of a draw, with random numbers from the seed that is supplied."""
    data, values, results = frame.data.arrays, frame.values.ctypes.data, frame.results.ctypes.data
    generator = call_for_word(data[NEW_GENERATOR], int(frame.supplied[0]), NO_MESSAGE)
    if not call_for_status(
        data[FUNCTION], data[MODEL], YES, YES, values, results, generator, NO_MESSAGE
    ):
        frame.count = data[COUNT]
    call_for_status(data[END_GENERATOR], generator)
    return 0.0
