"""The learners. Each takes a `Problem` and its `Splits`, and returns a `Candidate` for each split.

    kcca_daml/        the paper's method, in five steps
    kernel_baselines  the same kernel model, without adapting
    teachers          models of the source alone; `teacher_models` fits each kind
    student           a Gaussian process on the labelled target rows, centred on the teachers
    pooled            one model of the source's and the target's labelled rows together

`noise` and `segments` serve numbers only. The other files are parts that the learners share.
`responses.py` defines scores and predictions.
"""
