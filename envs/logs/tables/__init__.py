"""Reading CSV and Parquet logs strictly. Every record is used or counted, and every column has one type.

`records` reads the files' cells as text, and `table` joins the files and settles what each column is, with
`numbers` and `dates`. `order` sorts the rows into episodes, `endings` finds how those end, and `encoding`
turns them into an agent's arrays.
"""
