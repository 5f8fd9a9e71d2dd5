from tests.cli.program import run


def run_doctor(env, *flags):
    done = run("doctor", *flags, env=env, inherit=False)
    assert not done.err
    return done.status, done.out
