"""Models that know nothing of target labels, and the algorithms that the members share.

    teachers     models of the source alone; `teacher_models` fits each kind
    old_model    the user's old model as a teacher, and its surrogates
    label_shift  the target's class shares, where nothing else has changed

`noise`, `segments` and `tails` serve only regression, which the code calls predicting "a number".
`core/responses.py` defines scores and predictions.
"""
