"""Sums up a table in the code interpreter, and keeps the plot and a signed record of the work."""

from sandlot import Sandbox

SALES = "month,region,units\n1,north,12\n1,south,7\n2,north,15\n2,south,11\n3,north,9\n3,south,16\n"

with Sandbox.create("code") as sb:
    sb.files.write("sales.csv", SALES)
    sb.run_code("import pandas; sales = pandas.read_csv('sales.csv')")
    print(sb.run_code("sales.groupby('region').units.sum().to_dict()").text)
    drawn = sb.run_code(
        "sales.pivot(index='month', columns='region', values='units').plot.bar()",
        collect_images=True,
    )

drawn.artifacts[0].download("sales.png")
sb.evidence("sales.zip")
print("Wrote sales.png and sales.zip. Check the record with: sandlot verify sales.zip")
