"""`tandem run` on a terminal, and with a text piped in."""

import json
import os
import re
import shlex
import signal
import stat
import subprocess

import pytest

from conftest import BINARY, PATIENCE_SECONDS
from random_model import CHATML
from scripted_model import write_scripted_model
from terminal import Terminal
from trained import trained

UP, LEFT, HOME, DELETE = "\x1b[A", "\x1b[D", "\x1b[H", "\x1b[3~"
PROMPT = r"\x1b\[\?2004h> "
# Refuses a message that holds an @ by quoting it, which shows the message exactly.
TELLTALE = (
    "{% if '@' in messages[-1].content %}"
    "{{ raise_exception('GOT' + messages[-1].content | tojson + 'END') }}{% endif %}" + CHATML
)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def told(output):
    return json.loads(re.search("GOT(.*)END", output)[1])


@pytest.fixture
def chat(environment, dense_model, tmp_path):
    def start(*flags, model=dense_model, env=None, **options):
        variables = environment | {"XDG_STATE_HOME": str(tmp_path / "state"), "LC_ALL": "C", "TERM": "xterm"}
        template = ["--chat-template", TELLTALE] if model == dense_model else []
        terminal = Terminal(
            [BINARY, "run", "-m", model, "-t", 1, *template, *flags], variables | (env or {}), **options
        )
        terminal.expect(PROMPT)
        return terminal

    return start


def message_of(terminal, keys):
    terminal.send(keys)
    message = told(terminal.expect("GOT.*END")[0].decode())
    terminal.expect(PROMPT)
    return message


def test_keys_edit_the_line(chat):
    with chat() as terminal:
        for keys, message in [
            (f"@ac{LEFT}b\r", "@abc"),
            ("b\x01@a\x05c\r", "@abc"),
            (f"x@a{HOME}{DELETE}\r", "@a"),
            ("@one two\x17three\r", "@one three"),
            (f"gone@{LEFT}\x15\r", "@"),
            (f"@ab{LEFT}\x0b\r", "@a"),
            ("@one two\x1b[1;5Dand \x1b[5~\r", "@one and two"),
            (f"@é日本🙂\x7f{LEFT}ß\r", "@é日ß本"),
            (b"@\xff\xe6a\r", "@\ufffd\ufffda"),
            (f"{UP}{UP}!\r", "@é日ß本!"),
            ("\x12thre\x05!\r", "@one three!"),
        ]:
            assert message_of(terminal, keys) == message
        assert "é日".encode() in terminal.seen.split(b"GOT")[7]


def test_several_lines_make_one_message(chat):
    with chat() as terminal:
        for keys, message in [
            (f"see {pasted('@a' + chr(13) + chr(9) + 'b')} ok\r", "see @a\n\tb ok"),
            (pasted("/bye\r\n@\r\n\r\nend\n") + "\r", "/bye\n@\n\nend\n"),
            (UP + "!\r", "/bye\n@\n\nend!"),
            (pasted('"""Doc."""\n@') + "\r", '"""Doc."""\n@'),
            ('"""@a\\\r\rb"""\r', "@a\\\n\nb"),
            ('"""\r/bye\r@\r"""\r', "/bye\n@"),
            ('"""/clear @"""\r', "/clear @"),
            ("@a\\\rb\r", "@a\nb"),
            (pasted("@ in C:\\src\\") + "\r", "@ in C:\\src\\"),
            (pasted("@a") + "\\\rb\r", "@a\nb"),
            ("@a\x1b\rb\r", "@a\nb"),
            ("/etc/hosts @\r", "/etc/hosts @"),
            (pasted("@" + "long é line\n" * 2000) + "\r", "@" + "long é line\n" * 2000),
        ]:
            assert message_of(terminal, keys) == message


def test_ctrl_c_discards_the_message_or_stops_the_answer(chat):
    with chat("--ignore-eos", "--context-shift", "-l", f"{ord('z')}+100") as terminal:
        for unfinished in ("some words", '"""open\rquotes', "\x1b", "\x12search", "\x1b[200~endless paste"):
            terminal.send(unfinished + "\x03")
            terminal.expect(PROMPT)
            assert message_of(terminal, "@\r") == "@"
        for _ in range(2):
            terminal.send("go\r")
            terminal.expect("zzz")
            terminal.send("\x03")
            terminal.expect(r"generated \d+")
            terminal.expect(PROMPT)
        terminal.send("\x03")
        terminal.expect("Ctrl-D leaves")


@pytest.mark.parametrize(("ending", "status"), [("\x04", 0), ("/bye\r", 0), (signal.SIGTERM, -15), (signal.SIGHUP, -1)])
def test_the_terminal_is_restored(chat, ending, status):
    with chat() as terminal:
        assert terminal.modes() != terminal.modes_at_start
        terminal.send(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        assert terminal.wait() == status
        assert terminal.modes() == terminal.modes_at_start
        assert re.findall(rb"\x1b\[\?2004(.)", terminal.seen)[-1] == b"l"


def test_ctrl_z_suspends_and_the_line_survives(environment, dense_model):
    command = shlex.join([BINARY, "run", "-m", str(dense_model), "--no-history", "--chat-template", TELLTALE])
    script = f"set -m; {command}; stty -a; fg >/dev/null"
    with Terminal(["bash", "-c", script], environment | {"TERM": "xterm"}) as terminal:
        terminal.expect(PROMPT)
        terminal.send("@before\x1a")
        terminal.expect(r"\sisig icanon")
        terminal.expect("> @before")
        assert message_of(terminal, " after\r") == "@before after"


def test_commands_are_listed_and_a_slip_is_not_sent(chat):
    with chat() as terminal:
        terminal.send("/?\r")
        terminal.expect("/bye, /exit")
        terminal.expect(PROMPT)
        terminal.send("/claer\r")
        terminal.expect("there is no command '/claer'")
        assert b"prefilled" not in terminal.seen


def test_the_editor_works_with_the_log_sent_elsewhere(chat, tmp_path):
    with (tmp_path / "log").open("w") as log, chat(stderr=log) as terminal:
        terminal.send(f"@c{LEFT}b\r/bye\r")
        assert terminal.wait() == 0
    assert told((tmp_path / "log").read_text()) == "@bc"


def test_the_history_is_private_and_shared_between_chats(chat, tmp_path):
    file = tmp_path / "state/tandem/history"
    with chat() as first, chat() as second:
        message_of(first, pasted("@é\n2") + "\r")
        message_of(second, "@other\r")
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    file.write_bytes(b'"cut\n\xff[[\n' + file.read_bytes())
    with chat() as terminal:
        assert message_of(terminal, UP + UP + "\r") == "@é\n2"
        terminal.send("/set nohistory\r")
        message_of(terminal, "@secret\r")
    kept = file.read_bytes()
    assert b"secret" not in kept
    for flags, env in [(["--no-history"], {}), ([], {"OLLAMA_NOHISTORY": "1"})]:
        with chat(*flags, env=env) as terminal:
            assert message_of(terminal, UP + "@new\r") == "@new"
            assert message_of(terminal, UP + "\r") == "@new"
    assert file.read_bytes() == kept


def test_a_history_that_cannot_be_written_costs_one_warning(chat, tmp_path):
    (tmp_path / "state").write_text("a file")
    with chat() as terminal:
        assert [message_of(terminal, keys) for keys in ("@1\r", "@2\r")] == ["@1", "@2"]
        assert terminal.seen.count(b"the history is not kept") == 1


def test_a_model_cannot_drive_the_terminal(chat, tmp_path):
    pieces = ["<think>", "a\x1b[2J", "</think>", "b\x1b]0;title\x07", b"c\xc2", b"\x9b31m", "d\rhidden\x08"]
    with chat(model=write_scripted_model(tmp_path / "rude.gguf", pieces)) as terminal:
        terminal.send("go\r")
        reply = terminal.expect(r"(?s)go\r*\n(.*)dhidden\\x08")[1]
    assert rb"a\x1b[2J" in reply and rb"b\x1b]0;title\x07" in reply
    assert not re.search(rb"[\x07\x1b\x9b]", re.sub(rb"\x1b\[([02]m|\?2004l)", b"", reply))


def test_a_trained_model_answers_an_edited_question(chat):
    with chat("-n", 12, "--temp", 0, "-c", 256, model=trained()) as terminal:
        terminal.send("the capital of France?\x01What is \r")
        terminal.expect("Paris")
        terminal.expect(PROMPT)
        terminal.send("\x04")
        assert terminal.wait() == 0


def test_a_trained_model_answers_about_a_piped_text(tandem):
    flags = ("-p", "What is the name of my cat?", "-n", 12, "--temp", 0, "-c", 256)
    assert "Biscuit" in tandem("run", "-m", trained(), *flags, stdin="My cat is called Biscuit.\n").stdout


@pytest.mark.parametrize("flags", [[], ["-st"], ["--stdin"]])
def test_a_piped_text_comes_before_the_question_as_it_is(tandem, dense_model, flags):
    flags = ["-m", dense_model, "--chat-template", TELLTALE, "-p", r"@\tWhy?", *flags]
    assert told(tandem("run", *flags, stdin="/image C:\\new\nline\n").stderr) == "/image C:\\new\nline\n\n@\tWhy?"


def test_other_uses_of_stdin_beside_a_prompt(tandem, dense_model):
    def run(*flags, stdin="a\\n\n"):
        return tandem("run", "-m", dense_model, "-p", "b", "-n", 1, "-l", f"{ord('z')}+100", *flags, stdin=stdin)

    assert run().stdout == "z\n"
    assert run("-no-cnv").stdout == "a\\n\n\nbz\n"
    assert run("--no-stdin").stdout == run(stdin=" \n").stdout == "bz\n"
    assert run("-cnv", stdin="second\nthird\n").stdout == "z\nz\nz\n"
    assert "not UTF-8 text" in run(stdin="\0PNG").stderr


def test_a_stdin_that_is_not_meant_for_the_prompt_is_left_alone(environment, dense_model, tmp_path):
    (tmp_path / "list").write_text("one\ntwo\n")
    run = shlex.join([BINARY, "run", "-m", str(dense_model), "-n", "1", "-l", f"{ord('z')}+100"])
    script = f"""{run} -p null </dev/null; {run} -p closed --log-file log <&-
                 while read word; do {run} -p $word; done <list; {run} -no-cnv -p whole <list"""
    output = subprocess.check_output(["bash", "-ec", script], env=environment, cwd=tmp_path, text=True)
    assert output == "nullz\nclosedz\nonez\ntwoz\none\ntwo\n\nwholez\n"


def test_a_silent_pipe_is_given_up_unless_it_is_asked_for(environment, dense_model):
    reader, writer = os.pipe()
    command = [BINARY, "run", "-m", dense_model, "-no-cnv", "-p", "b", "-n", "1", "-l", f"{ord('z')}+100"]
    options = {"env": environment, "stdin": reader, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--stdin"], **options) as patient:
        try:
            result = subprocess.run(command, timeout=PATIENCE_SECONDS, check=True, **options)
            os.write(writer, b"late")
        finally:
            os.close(writer)
            os.close(reader)
        assert patient.stdout.read() == "late\n\nbz\n"
    assert result.stdout == "bz\n" and "--stdin waits for it" in result.stderr
