import itertools
import random
from contextlib import closing

import pytest

from tfr.execution.pool import Pool


@pytest.fixture
def pool():
    with closing(Pool(2)) as pool:
        yield pool


def test_each_result_comes_once_however_many_a_task_has(pool):
    chance = random.Random(0)
    for _ in range(3):  # a run leaves no message behind for the next
        cuts = itertools.accumulate(chance.choices([0, 1, 1, 3], k=300), initial=0)
        tasks = [range(start, stop) for start, stop in itertools.pairwise(cuts)]
        assert sorted(pool.run(map, abs, tasks)) == list(range(tasks[-1].stop))


def test_tasks_and_results_may_be_larger_than_the_pipe(pool):
    tasks = [[bytes([n]) * 2**21] * (n % 3) for n in range(12)]
    assert sorted(pool.run(map, bytes, tasks)) == sorted(itertools.chain(*tasks))


def test_a_result_comes_before_the_error_that_follows_it(pool):
    results = pool.run(map, int, [["1", "x"]])
    assert next(results) == 1
    with pytest.raises(RuntimeError, match="invalid literal"):
        next(results)
