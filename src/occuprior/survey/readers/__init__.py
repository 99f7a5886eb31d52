"""From files, frames and arrays to the data of a survey."""
