import shutil
import subprocess

import pytest

from herl.cli.main import main


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_commands_flags_options_and_keys(capsys):
    assert main(["completion"]) == 0
    script = capsys.readouterr().out
    for line, expected in {
        "herl ex": ["export"],
        "herl eval runs/x --vid": ["--video", "--video-episodes"],
        "herl train seed=1 agent=t": ["td3", "tqc"],
        "herl train replay.n_s": ["replay.n_step="],
        "herl eval ru": [],
    }.items():
        press = f"COMP_LINE='{line}' COMP_POINT={len(line)} COMP_CWORD={line.count(' ')} COMP_WORDBREAKS=' ='"
        program = f'{script}\n{press}; _herl; echo "${{COMPREPLY[@]}}"'
        assert subprocess.check_output(["bash", "-c", program], text=True).split() == expected
