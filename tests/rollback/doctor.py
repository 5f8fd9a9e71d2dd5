import subprocess

from tests.bot.process import PROGRAM


def run_doctor(env, *flags):
    command = [PROGRAM, "doctor", *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert not done.stderr
    return done.returncode, done.stdout
