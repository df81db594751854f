"""Pass or fail from two marks, by our own gradient descent."""

from logitserve.model.features import Number
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.recipe import Recipe

RECIPE = Recipe(
    name="exam",
    description="Predicts whether a student passes a course, from the marks in its first two exams.",
    provenance=(
        "It is fitted on one university statistics course with a pass mark of 60 (data: OpenIntro), and its "
        "predictions do not carry to other courses. Fit it to yours with: logitserve train exam --data FILE"
    ),
    features=[
        Number(name="mark1", label="First mark", minimum=0, maximum=100),
        Number(name="mark2", label="Second mark", minimum=0, maximum=100),
    ],
    spellings=[["fail", "pass"], ["0", "1"]],
    config=TrainingConfig(trainer="gd", threshold=0.5),
)

if __name__ == "__main__":
    import sys

    from logitserve.cli.main import main

    sys.exit(main(["train", RECIPE.name, *sys.argv[1:]]))
