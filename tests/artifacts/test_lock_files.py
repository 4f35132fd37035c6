"""The lock and the caches, whole and under seeded damage."""

import json
import random
import struct

import pytest

from edgeinfer.artifacts.lock_file import Entry, Lock, pack_cache, read_supplied_lock
from edgeinfer.builder.tensorrt.locks.sample_cache import read_sample_cache
from edgeinfer.builder.tensorrt.precision.table import ranges_from_table
from edgeinfer.errors import ModelError
from edgeinfer.files import seal
from edgeinfer.runtime.engine import Platform

ROUNDS = 300


def entry(chance, version="10.3.0", **settings):
    def text():
        return "".join(chance.choices('ab/ "\\\né{}#0', k=chance.randrange(1, 9)))

    return Entry(
        platform=Platform("tensorrt", version, "Orin"),
        device="gpu",
        settings=settings,
        model="m",
        graph="g",
        precision="fp16",
        workspace_mb=None,
        mechanism="selector",
        unpinned=(),
        plan=None,
        calibrated_for=None,
        choices={text(): text() for _ in range(chance.randrange(5))},
        outputs={text(): text()},
        ranges={text(): chance.random()},
        cache=pack_cache(chance.randbytes(20)),
    )


def damaged(data, chance):
    data, at = bytearray(data), chance.randrange(len(data))
    data[at : at + chance.choice([0, 1, 1, 5, len(data)])] = chance.choice(
        [b"", b"\n", b"-", b"9", chance.randbytes(1)]
    )
    return bytes(data)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "lock").write_bytes(data)
        return read_supplied_lock(tmp_path / "lock", "m.lock")

    return read


def test_a_damaged_lock_is_refused_or_means_the_same(read):
    chance, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        lock = Lock(entries=(entry(chance),))
        assert read(lock.to_bytes()) == lock
        try:
            assert read(damaged(lock.to_bytes(), chance)) == lock
        except ModelError:
            refused += 1
    assert refused > ROUNDS / 2


def test_each_kind_of_bad_lock_gets_its_own_words(read):
    whole = Lock(entries=(entry(random.Random(0)),)).to_bytes()
    cases = {
        "cut short": whole[:-9],
        "edited": whole.replace(b"fp16", b"fp32"),
        "has format 3.*upgrade edgeinfer": json.dumps(json.loads(whole) | {"format": 3}).encode(),
        "is not a lock: 'entries.0.platform'": seal({"entries": [{}]}, 1),
    }
    for words, data in cases.items():
        with pytest.raises(ModelError, match=f"^m.lock .*{words}"):
            read(data)
    assert read(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n")) == read(whole)


def test_a_lock_has_one_line_for_each_choice():
    lock = Lock(entries=(entry(random.Random(0)).model_copy(update={"choices": {"conv": "tactic 1", "z": "2"}}),))
    assert '"conv": "tactic 1",' in map(str.strip, lock.to_bytes().decode().splitlines())


def test_new_settings_never_push_another_platforms_entry_out():
    chance = random.Random(0)
    lock = Lock(entries=(entry(chance, "8.6.2"),))
    for level in [0, 1, 2, 3, 4, 5, 5]:
        lock = lock.with_entries([entry(chance, level=level)])
    assert [each.settings.get("level") for each in lock.entries] == [None, 2, 3, 4, 5]


def test_the_sample_cache_reads_back_and_survives_damage():
    chance, outcomes = random.Random(0), set()
    for _ in range(ROUNDS):
        layers = {f"layer {n} + relu": chance.randrange(-(1 << 63), 1 << 63) for n in range(chance.randrange(1, 4))}
        tensor = chance.choice(["0\n1", "0\n1\n2\n8\n1\n-1\n1", "1\n2\n8\n1\n-1\n1"])
        text = "".join(f"{name}\n7\n{tactic}\n1\n1\n{tensor}\n{tensor}\n" for name, tactic in layers.items()).encode()
        assert {name: (c.tactic, c.types) for name, c in read_sample_cache(text).items()} == {
            name: (tactic, (1, 1)) for name, tactic in layers.items()
        }
        outcomes.add(read_sample_cache(damaged(text, chance)) is None)
    assert outcomes == {True, False}


def test_the_calibration_table_reads_back_and_survives_damage():
    chance, refused = random.Random(0), 0
    for _ in range(ROUNDS):
        scale = chance.random()
        text = f"TRT-8600-EntropyCalibration2\nonnx::Conv_1: {struct.pack('>f', scale).hex()}\n"
        assert ranges_from_table(text) == {"onnx::Conv_1": pytest.approx(scale * 127)}
        try:
            assert all(
                0 < limit < 1e41 for limit in ranges_from_table(damaged(text.encode(), chance).decode()).values()
            )
        except ValueError:
            refused += 1
    assert 0 < refused < ROUNDS
