"""Array routines shared by training and scoring. Nothing here imports scikit-learn."""
