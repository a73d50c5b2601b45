"""`cudapool tune`."""

from cudapool.cli.tune import Trial, _describe

from tests import harness

from .support import CommandTest, needs_library

SOLVER = harness.BUILD / "tests/command/solver"


def trials(**seconds):
    """Three runs of each mode, of 10 s unless it is named."""
    names = "plain", "wait", "thread", "ordered", "deferred"
    return {
        name: [Trial(seconds.get(name, 10) + 0.01 * run, 0, b"", 1) for run in range(3)]
        for name in names
    }


class Choice(CommandTest):
    def advice(self, runs):
        return "\n".join(_describe(["./my app"], runs))

    def test_the_fastest_unless_a_safer_one_ties(self):
        self.assertIn(
            "run --free deferred -- './my app'", self.advice(trials(thread=5, deferred=4))
        )
        self.assertIn("run --free thread --", self.advice(trials(thread=4.05, deferred=4)))
        self.assertIn("cudapool run -- ", self.advice(trials(wait=4, deferred=4)))

    def test_a_gain_within_the_noise_is_none(self):
        runs = trials(deferred=9)
        runs["deferred"][0] = runs["deferred"][0]._replace(seconds=11)
        self.assertIn("Nothing helps", self.advice(runs))

    def test_a_mode_that_changes_a_result_is_never_chosen(self):
        for change in {"output_digest": b"other"}, {"status": 1}:
            runs = trials(thread=5, deferred=1)
            runs["deferred"][1] = runs["deferred"][1]._replace(**change)
            self.assertIn("--free thread", self.advice(runs))
            self.assertIn("DIFFERS", self.advice(runs))


@needs_library
class Runs(CommandTest):
    def tune(self, *command):
        return self.cudapool("tune", "--library", harness.LIBRARY, "--runs", 2, "--", *command)

    def test_each_mode_is_run_and_compared(self):
        script = f'{SOLVER} clean >/dev/null; [ "$CUDAPOOL_FREE" = ordered ] && echo odd; true'
        result = self.tune("sh", "-c", script)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("run 11 of 11: deferred", result.stderr)
        self.assertRegex(result.stdout, r"ordered .* MiB +DIFFERS +same\n +deferred .* same +same")
        self.assertIn("evidence, not proof", result.stdout)

    def test_refusals(self):
        for command, cause in (
            (["true"], "no CUDA call"),
            (["./none"], "cannot run"),
            ([], "no program"),
        ):
            result = self.tune(*command)
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr.splitlines()[-1])
