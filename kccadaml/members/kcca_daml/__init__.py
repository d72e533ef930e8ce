"""KCCA-DAML: kernel logistic regression, adapted by kernel canonical correlation analysis (KCCA).

"The paper" is Liu, Sun, Liu and Luo, "Domain Adaptation Learning with Kernel Logistic Regression
and Kernel Canonical Correlation Analysis", Acta Electronica Sinica 44(12), 2016. Equation numbers
are its own, and docs/reference/method.md lists where this code departs from it.

A model is a vector of coefficients w, which the paper and this code call its weights, and its
scores are K w. In array shapes, w's axis is "basis": the rows for an exact kernel, and otherwise
the Nyström features.

    geometry      the kernel, its Gram matrix K and the target's neighbour graph
    step1_source  w_S, fitted to the source
    step2_target  ŵ_T, fitted to the labelled target rows
    step3_kcca    w_KCCA, fitted to all target rows, each paired with a source class or value;
                  it uses `trust`, `regression` and `pairing`
    step4_blend   w_DAML = ŵ_T + a (w_KCCA − ŵ_T)
    step5_adapt   w, fitted to the source again but held near w_DAML by λ, for each λ and a

"Codes" are `Response.label_codes`: centred one-hot vectors, or the standardised value.
A "cell" is one point (a, λ) of the grid. A "fit" is one fold's training, or the final one.
"""
