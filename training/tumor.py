"""Benign or malignant from nine cytology scores, by scikit-learn."""

from logitserve.model.features import Number
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.recipe import Recipe

_SCORES = [
    "Clump thickness",
    "Uniformity of cell size",
    "Uniformity of cell shape",
    "Marginal adhesion",
    "Single epithelial cell size",
    "Bare nuclei",
    "Bland chromatin",
    "Normal nucleoli",
    "Mitoses",
]

RECIPE = Recipe(
    name="tumor",
    description=(
        "Predicts whether a breast mass is benign or malignant, from nine cytology scores of a fine-needle "
        "sample. It is no medical device, and must not be used to diagnose anyone."
    ),
    provenance=(
        "It is fitted on samples that Dr. William H. Wolberg scored at one hospital, the University of "
        "Wisconsin Hospitals in Madison."
    ),
    features=[
        Number(
            name=label.lower().replace(" ", "_"),
            label=label,
            whole=True,
            minimum=1,
            maximum=10,
            nullable=label == "Bare nuclei",
        )
        for label in _SCORES
    ],
    spellings=[["benign", "malignant"], ["2", "4"], ["0", "1"], ["B", "M"]],
    # A missed cancer costs more than a second look.
    config=TrainingConfig(trainer="sklearn", sensitivity=0.98),
)

if __name__ == "__main__":
    import sys

    from logitserve.cli.main import main

    sys.exit(main(["train", RECIPE.name, *sys.argv[1:]]))
