"""The only classes that a file can name.

A file holds a class's name and fields, never its module, so a class may move. A released name or
field stays for good, and a new field needs a default, which older files get.
"""

HOME = "occuprior"  # the group that holds everything but a fit's ArviZ data

CLASSES = (
    "Fit",
    "MLE",
    "AICTable",
    "BayesFactors",
    "CarriedPriors",
    "ModelRanking",
    "PriorSensitivity",
    "SimulationStudy",
    "SurveyPlan",
    "Tuning",
)
