"""What `report`, `check` and `explain` show: three views of one Report.

In go the user's files. Out come text and JSON.

Take `swlink report host.o slave.o`:

- inputs.py opens each file, and subjects.py joins the objects into one program for a Study.
- report.py picks out each file's own kernels, accesses and findings. loads.py counts its GOT loads.
- document.py makes the JSON of that, and baseline.py compares two such documents.
- text.py lays out the page, with kernel_text.py for each kernel and access_text.py for its rows.
"""
