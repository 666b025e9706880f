"""The live view."""

import re
import subprocess

from tests.support.provider import HANG, Fail, Say, judged
from tests.support.terminal import Terminal
from tests.support.world import wait_until

ANSWER = "**Bold** List<T> [red]x[/] \x1b]0;title\x07 [here](https://x.example)\n\n```py\nif a:\n\n    b()\n```\n\nEnd."


def test_rows_then_analysis_then_markdown_then_the_grade_at_80_columns(world):
    long_name = "hub/someone/kimi-k3-" + "very-long-" * 9
    world.provider.script("gpt-6", Say(judged(ANSWER), chunks=40, gap=0.005))
    world.provider.script("qwen3-max", Fail(402, "No credit"))
    with Terminal(world, "Q", "--panel", f"hub/glm-5,{long_name},hub/qwen3-max") as terminal:
        pass
    text = terminal.text
    assert re.search(r"✓ hub/glm-5 +glm +\d\.\d s 90 tok done", text)
    parts = (
        "✗ hub/qwen3-max",
        "Agreed: All say yes.",
        "Bold List<T> [red]x[/] ␛]0;title␇",
        "    b()",
        "End.",
        "Grade: degraded",
    )
    places = [text.rindex(part) for part in parts]
    assert places == sorted(places)
    assert "here (https://x.example)" in text
    assert "\x1b]" not in terminal.raw
    assert max(map(len, text.splitlines())) <= 80


def test_no_color(world):
    world.env["NO_COLOR"] = "1"
    world.provider.script("gpt-6", judged(ANSWER))
    with Terminal(world, "Q") as terminal:
        pass
    assert "End." in terminal.text
    assert not re.search(r"\x1b\[(?:\d+;)*(?:[349]\d)(?:;\d+)*m", terminal.raw)


def test_enter_stops_waiting_for_the_rest(world):
    world.provider.script("qwen3-max", HANG)
    with Terminal(world, "Q") as terminal:
        wait_until(lambda: "✓ hub/glm-5" in terminal.text and "✓ hub/kimi-k3" in terminal.text)
        terminal.press("\n")
    assert terminal.process.returncode == 0
    assert "cut: Stopped at your request" in terminal.text


def test_ctrl_c_leaves_the_terminal_as_it_was(world):
    world.provider.script("*", HANG)
    with Terminal(world, "Q") as terminal:
        wait_until(lambda: len(world.provider.requests) == 3)
        terminal.press("\x03")
    assert terminal.process.returncode == 130
    assert terminal.echoes
    assert terminal.raw.rindex("\x1b[?25h") > terminal.raw.rindex("\x1b[?25l")


def test_with_stdout_piped_the_answer_is_plain_and_the_rows_are_still_live(world):
    world.provider.script("gpt-6", judged("**Bold**"))
    with Terminal(world, "Q", stdout=subprocess.PIPE) as terminal:
        pass
    assert terminal.stdout == "**Bold**\n"
    assert "✓ hub/glm-5" in terminal.text


def test_a_judge_that_breaks_off_starts_again_on_screen(world):
    world.provider.script("gpt-6", Say(judged("Half of it"), then="drop"), judged("All of it."))
    with Terminal(world, "Q") as terminal:
        pass
    assert terminal.process.returncode == 0
    assert terminal.text.rindex("Starting again") < terminal.text.rindex("All of it.")
