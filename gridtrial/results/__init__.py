"""The run folder: writing it, labelling its data set, reading it and reporting on it."""
