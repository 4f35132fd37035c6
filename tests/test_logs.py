import json

import numpy as np
import pytest
import structlog

from edgeinfer import logs


@pytest.mark.parametrize("style", ["console", "json"])
def test_a_users_text_stays_on_its_line_and_cannot_steer_the_terminal(capsys, style):
    logs.configure("info", style)
    structlog.get_logger().info("version live", model="a\nb\x1b[31m")
    structlog.get_logger().debug("hidden")
    structlog.reset_defaults()
    (line,) = capsys.readouterr().err.splitlines()
    assert "\x1b" not in line
    assert line.startswith("{") == (style == "json")


@pytest.mark.filterwarnings("default")
def test_a_librarys_warning_is_an_event_like_any_other(capsys):
    logs.configure("info", "json")
    assert np.isinf(np.float32([3e38]) * 2).all()
    structlog.reset_defaults()
    event = json.loads(capsys.readouterr().err)
    assert (event["event"], event["message"]) == ("RuntimeWarning", "overflow encountered in multiply")
