"""Prints one split of the human games in the overcooked-ai package, as a JSON object a step.

They are pickled by an old pandas. Nothing that the pickle names is imported or run.
"""

import hashlib
import io
import pickle
import sys
import sysconfig
from array import array
from pathlib import Path
from typing import Any, Self

SHA256 = {
    "train": "28659cfd09ee033d82b56bed905b239f078877e1b09d1f1b916e4bc0480ca4fa",
    "test": "59979552a053f1efe762de976f37dd83e269d70d19b67613c61e856c86705666",
}
ITEM_CODES = {"b1": "b", "i8": "q", "f8": "d"}
LITERALS = ["state", "joint_action", "next_state", "reward"]


class Inert:
    """Stands for any class or function, and only keeps what it was given."""

    arguments: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return Inert


def flat(numpy_array: Inert) -> list[Any]:
    _, _, dtype, _, data = numpy_array.state
    return (
        data
        if isinstance(data, list)
        else list(array(ITEM_CODES[dtype.arguments[0]], data))
    )


def columns(frame: Inert) -> dict[str, list[Any]]:
    table = frame.state["_data"].state[3]["0.14.1"]
    names = flat(table["axes"][0].arguments[1]["data"])
    found = {}
    for block in table["blocks"]:
        places, values = flat(block["mgr_locs"]), flat(block["values"])
        rows = len(values) // len(places)
        for index, place in enumerate(places):
            found[names[place]] = values[index * rows : (index + 1) * rows]
    return found


def main(split: str) -> None:
    folder = Path(sysconfig.get_path("purelib"), "overcooked_ai_py/data/human_data")
    path = folder / f"clean_{split}_trials.pickle"
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != SHA256[split]:
        sys.exit(
            f"{path} is not the published file: remove {sys.prefix} to fetch it again"
        )
    table = columns(InertUnpickler(io.BytesIO(data)).load())
    for row, layout in enumerate(table["layout_name"]):
        entries = "".join(f", '{name}': {table[name][row]}" for name in LITERALS)
        literal = f"{{'layout_name': '{layout}'{entries}}}"
        # Nothing else in these files differs from JSON.
        print(literal.replace("'", '"').replace("False", "false"))


if __name__ == "__main__":
    main(sys.argv[1])
