"""What slave code does, in four steps: flow, values, routines, and the program.

Each step starts from "anything may happen here", and narrows only by proof. What it cannot prove
becomes a doubt.
"""
