"""Where tables come from: text files, workbooks, frames and Camtrap DP packages."""
