"""The learners. `fitting.py` runs them. All but the teachers give a `Candidate` for each split.

    kcca_daml/        the paper's method, in five steps
    kernel_baselines  the same kernel model, without adapting
    teachers          models of the source alone; `teacher_models` fits each kind
    student           a Gaussian process on the labelled target rows, centred on the teachers
    pooled            one model of the source's and the target's labelled rows together
    old_model         the user's old model as a teacher, and its surrogates
    score_forest      with no source to pool, a forest on the labelled rows and the old scores

`noise` and `segments` serve only regression, which the code calls predicting "a number".
The other files are parts that the learners share.
`responses.py` defines scores and predictions.
"""
