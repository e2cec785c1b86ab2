"""The checker: it proves that patched code does what the old code did, or says that it cannot.

In go a patched file and the claims of the analysis. Out comes a Verdict. The checker reads the file
itself and believes no claim: one that is false or missing leaves an edit unproved.

Take `ldl $27, f($29); call $26, ($27)`, which --relax has made `nop; br $26, f+8`:

- check.py finds the old words, by way_back.py, and edits.py sees that a GOT load is gone.
- calls.py asks gp.py what the load yielded, and requires the branch to go there.
- function.py checks the claim that $27 and $29 hold just that, and gp, at the call.
- unread.py proves that nothing misses the value in $27.

data.py and blocks.py do the like for the data that --tables copies.
"""
