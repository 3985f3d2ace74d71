"""The rules by which CI checks includes."""

import pytest

from layers import faults_of


@pytest.mark.parametrize(
    ("file", "include", "fault"),
    [
        ("engine/engine.cpp", '"runtime/exec/runner.h"', None),
        ("base/os/file.cpp", "<sys/mman.h>", None),
        ("base/text.cpp", "<fmt/format.h>", None),
        ("base/text.cpp", "<unistd.h>", "only base/os"),
        ("app/cli/main.cpp", "<cerrno>", "only base/os"),
        ("text/chat/chat.h", '"engine/request.h"', "text may not include"),
        ("compute/cuda/device.cpp", '"compute/cpu/device.h"', "compute/cuda may not include"),
        ("engine/cache/page_cache.h", '"engine/request.h"', "engine/cache may not include"),
        ("session/session.cpp", '"app/config/config.h"', "session may not include"),
        ("app/cli/bench.cpp", '"compute/cpu/device.h"', "only through session"),
        ("extras/new.cpp", "<vector>", "no layer"),
    ],
)
def test_include(file, include, fault):
    faults = list(faults_of(file, f"#include {include}\n"))
    assert [fault in found for found in faults] == [True] if fault else not faults


def test_join_needs_its_header():
    assert len(list(faults_of("base/text.cpp", "fmt::join(a, b)"))) == 1
    assert not list(faults_of("base/text.cpp", "#include <fmt/ranges.h>\nfmt::join(a, b)"))
