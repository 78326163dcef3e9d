"""Made-up families of tasks, with computed answers. `DEV` is for tuning the embedded model; `TEST` is not."""

import math
import random
from collections.abc import Callable
from datetime import date, timedelta
from itertools import groupby

WORDS = """amber basket candle drum eagle fossil garden harbor island jungle kettle lantern meadow needle orchid
pepper quartz ribbon saddle tunnel umbrella velvet walnut yogurt zipper anchor bridge copper desert ember
""".split()  # noqa: SIM905

Family = Callable[[random.Random], tuple[str, str]]


def _words(r: random.Random) -> list[str]:
    return r.sample(WORDS, r.randint(3, 8))


def _numbers(r: random.Random) -> list[int]:
    return [r.randint(-40, 99) for _ in range(r.randint(4, 9))]


def word_order(r: random.Random) -> tuple[str, str]:
    words = _words(r)
    return f"Write these words in reverse order: {' '.join(words)}", " ".join(reversed(words))


def multiples(r: random.Random) -> tuple[str, str]:
    a, b = r.randint(12, 999), r.randint(12, 999)
    return f"What is the least common multiple of {a} and {b}?", str(math.lcm(a, b))


def running_totals(r: random.Random) -> tuple[str, str]:
    numbers = _numbers(r)
    totals = [sum(numbers[: n + 1]) for n in range(len(numbers))]
    return f"Give the running totals of: {', '.join(map(str, numbers))}", ", ".join(map(str, totals))


def runs_of_letters(r: random.Random) -> tuple[str, str]:
    text = "".join(r.choice("abcde") * r.randint(1, 5) for _ in range(r.randint(3, 6)))
    return f'Run-length encode "{text}".', "".join(f"{k}{len(list(g))}" for k, g in groupby(text))


def palindromes(r: random.Random) -> tuple[str, str]:
    half = r.choice(WORDS)
    text = half + (half[::-1] if r.random() < 0.5 else r.choice(WORDS))
    return f"Is {text} a palindrome? Answer yes or no.", "yes" if text == text[::-1] else "no"


def later_dates(r: random.Random) -> tuple[str, str]:
    start, days = date(2020, 1, 1) + timedelta(r.randint(0, 3000)), r.randint(20, 900)
    return f"Which date is {days} days after {start}?", str(start + timedelta(days))


def initials(r: random.Random) -> tuple[str, str]:
    words = _words(r)
    return f'Join the last letters of the words in "{" ".join(words)}".', "".join(w[-1] for w in words)


def second_largest(r: random.Random) -> tuple[str, str]:
    numbers = r.sample(range(-50, 500), r.randint(5, 12))
    return f"Find the second largest number. Numbers: {numbers}", str(sorted(numbers)[-2])


def logic(r: random.Random) -> tuple[str, str]:
    def term(depth: int) -> tuple[str, bool]:
        if depth == 0:
            value = r.random() < 0.5
            return (f"not {not value}", value) if r.random() < 0.3 else (str(value), value)
        (a, x), (b, y) = term(depth - 1), term(r.randint(0, depth - 1))
        return (f"( {a} and {b} )", x and y) if r.random() < 0.5 else (f"( {a} or {b} )", x or y)

    text, value = term(3)
    return f"{text} is", str(value)


def shifted(r: random.Random) -> tuple[str, str]:
    word, by = r.choice(WORDS) + r.choice(WORDS), r.randint(1, 25)
    answer = "".join(chr((ord(c) - 97 + by) % 26 + 97) for c in word)
    return f"Shift each letter of {word} forward by {by} places in the alphabet, wrapping around.", answer


DEV: dict[str, Family] = {
    f.__name__: f for f in (word_order, multiples, running_totals, runs_of_letters, palindromes)
}
TEST: dict[str, Family] = {f.__name__: f for f in (later_dates, initials, second_largest, logic, shifted)}


def tasks_of(family: Family, count: int) -> list[tuple[str, str]]:
    r, tasks = random.Random(0), dict[str, str]()
    while len(tasks) < count:
        question, answer = family(r)
        tasks[question] = answer
    return list(tasks.items())
