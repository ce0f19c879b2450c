"""A CSV log of numbered rows."""

HEADER = "n,sex,score\n"
COLUMNS = ("n", "sex", "score")


def rows(start, stop):
    return "".join(f"{n},{'FM'[n % 2]},0.{n % 97:02}\n" for n in range(start, stop))


def numbers(reader):
    reader.poll()
    return sorted(int(n) for n in reader.column("n"))
