"""TfIdfVectorizer, on strings or on numbers."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.routines import Buffer
from ...builder.strings import Strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum
from ...dtypes import f32, i64
from ...errors import ModelError
from .scores import choice, samples, vector
from .tables import place_among

Gram = tuple[int | str, ...]


@built_in("", "TfIdfVectorizer")
@taking_strings_and_maps
def tf_idf_vectorizer(
    b: Builder,
    x: Tensor | Strings,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    choice("mode", mode, ("TF", "IDF", "TFIDF"))
    if not 1 <= min_gram_length <= max_gram_length or max_skip_count < 0:
        raise ModelError("expected 1 <= min_gram_length <= max_gram_length and max_skip_count >= 0")
    numbers = {
        gram: number
        for number, gram in enumerate(
            _grams(pool_strings or pool_int64s, ngram_counts, ngram_indexes)
        )
        if min_gram_length <= len(gram) <= max_gram_length
    }
    count = len(ngram_indexes)
    width = max(ngram_indexes) + 1
    columns = b.table(ngram_indexes, i64)
    factors = vector(b, "weights", weights if weights and mode != "TF" else [1.0] * count, count)
    vocabulary = list(dict.fromkeys(word for gram in numbers for word in gram))
    words = samples(b, place_among(b, x, vocabulary), i64)
    levels = _find_grams(b, words, vocabulary, numbers, max_skip_count) if numbers else []

    def tally(row: Size, y: Buffer) -> None:
        for matches in levels:
            with b.repeat(matches.shape[1]) as skip, b.repeat(matches.shape[2]) as start:
                gram = matches[row, skip, start]
                with b.when(gram >= 0):
                    at = row, columns[gram]
                    y[at] = factors[gram] if mode == "IDF" else y[at] + factors[gram]

    [y] = b.routine([b.full([words.shape[0], width], 0, f32)], tally, words.shape[:1])
    return b.reshape(y, [*x.shape[:-1], width])


def _grams(pool: Sequence[int | str], starts: Sequence[int], columns: Sequence[int]) -> list[Gram]:
    grams: list[Gram] = []
    for n, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=False), 1):
        if not 0 <= start <= end <= len(pool) or (end - start) % n:
            raise ModelError(f"ngram_counts does not mark whole {n}-grams in the pool")
        grams += [tuple(pool[first : first + n]) for first in range(start, end, n)]
    if not grams or len(grams) != len(columns) or min(columns) < 0:
        raise ModelError(f"ngram_indexes needs a column for each of the {len(grams)} n-grams")
    return grams


def _find_grams(
    b: Builder, ids: Tensor, vocabulary: Sequence[int | str], grams: dict[Gram, int], skips: int
) -> list[Tensor]:
    """For each length, the number of the n-gram at each row, skip and start; -1 for none.

    `ids` are places in the vocabulary. This walks a trie, whose states are the numbers of the
    prefixes of one length.
    """
    rows, length = ids.shape
    words = {word: n for n, word in enumerate(vocabulary)}
    numbers: dict[Gram, int] = {(): 0}
    states = b.full([rows, 1, length], 0, i64)
    levels = list[Tensor]()
    for n in range(1, max(map(len, grams)) + 1):
        prefixes = list(dict.fromkeys(gram[:n] for gram in grams if len(gram) >= n))
        edges = [numbers[prefix[:-1]] * len(words) + words[prefix[-1]] for prefix in prefixes]
        numbers = {prefix: number for number, prefix in enumerate(prefixes)}
        shape = [rows, 1 if n == 1 else minimum(skips + 1, length), length]
        following = b.map(shape, i64, lambda r, s, c, n=n: ids.read([r, c + (n - 1) * (s + 1)], -1))
        steps = b.where(following < 0, -1, states * len(words) + following)
        states = place_among(b, steps, edges)
        whole = b.table([-1, *(grams.get(prefix, -1) for prefix in prefixes)], i64)
        levels.append(b.elementwise(whole.__getitem__, states + 1))
    return levels
