from zoo.system import progress


def test_a_slow_start_does_not_stay_in_the_estimate(monkeypatch):
    now = 0.0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    display = progress.ProgressDisplay("run", start=500, goal=16_500)
    display.last_line = float("inf")
    for second in range(61):
        now = 100.0 + second
        display.show(500 + 100 * second, "")
    assert display.text.endswith("100 steps/s  0:01:40 left")
