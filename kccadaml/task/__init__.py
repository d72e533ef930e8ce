"""Build a `Task`. Start at `build.py`.

    files, frames ─ reading ─┐
    arrays ───────────────── encoding ─▶ Domains ─ ordering, splitting ─▶ Task

The other files are the checks and the parts that those use.
"""
