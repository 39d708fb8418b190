"""The pipeline that turns flows into incidents, and the models that it scores with.

inputs     sources -> records
judge      records -> flows with derived fields and the model's opinion
pipeline   flows -> state; and for each day that has changed, the next three
claims     a day's state -> the rows that each detector, and the model, claims
findings   claims -> findings, with their entities and samples
triage     which findings are suppressed, and which make one incident
incidents  findings -> incident records
trail      which finding each flow of a run went into
"""
