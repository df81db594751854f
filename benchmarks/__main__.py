import argparse
import pkgutil
from importlib import import_module

from benchmarks import parts

PART_NAMES = [module.name for module in pkgutil.iter_modules(parts.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description="Prints each part as Markdown tables.")
    parser.add_argument("parts", nargs="*", choices=PART_NAMES, help="default: all")
    for name in parser.parse_args().parts or PART_NAMES:
        print(f"\n## {name}", flush=True)
        for header, *rows in import_module(f"benchmarks.parts.{name}").run_benchmark():
            print()
            for row in (header, ["---"] * len(header), *rows):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
