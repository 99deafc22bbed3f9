package table_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/table"
)

type job struct {
	Name  string
	CPU   int64
	Price float64
}

func read(t *testing.T, content string) ([]job, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "jobs.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	var jobs []job
	format := table.Format{Required: []string{"name", "cpu_milli", "price"}, MaxRows: 3}
	err := table.Read(path, format, func(row *table.Row) error {
		jobs = append(jobs, job{row.Text("name"), row.Int("cpu_milli", 0, 1e6), row.Number("price", 0, 1e6)})
		return nil
	})
	return jobs, err
}

func TestSavedFormsReadAlike(t *testing.T) {
	const clean = "name,cpu_milli,price\né,12000,1234.5\nb,8,0.125\n"
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), 0})
	}
	for name, content := range map[string]string{
		"clean":             clean,
		"byte-order mark":   "\ufeff" + clean,
		"UTF-16":            utf16,
		"decomposed accent": strings.ReplaceAll(clean, "é", "e\u0301"),
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":              "name\tnote\tcpu_milli\tprice\né\t\t12000\t1234.5\nb\t\t8\t0.125",
		"decimal commas":    "sep=;\nname;cpu_milli;price\né;12\u00a0000;1.234,5\nb;8,0;0,125\n",
		"thousands commas":  "name, cpu_milli, price\né, \"12,000\", \"1,234.5\"\nb, 8.0, .125\n",
		"exponents":         "name,cpu_milli,price\né,1.200E+04,1.2345e3\nb,８,0.125\n",
		"title":             "The \"big\" jobs, May\n\n" + clean,
		"code fence":        "```csv\n" + clean + "```\n",
		"empty rows":        "name,cpu_milli,price,\n,,,\né,12000,1234.5,\n  \nb,8,0.125,\n,,,\n",
		"totals":            clean + "Total,12008,1234.625\n",
		"totals with a gap": clean + "Grand total,12008,\n",
		"unlabelled totals": clean + ",12008,1234.625\n",
		"counted totals":    clean + "Sum (2 jobs),12008,-\n",
		"averages":          clean + "Total,12008,\nAverage,,617.3\n",
		"totals on top":     strings.Replace(clean, "\n", "\nTotal,12008,\n", 1),
		"label alone":       clean + "Total,,\n",
		"rounded totals":    "The \"big\" jobs;7;7\nname;cpu_milli;price\né;12000;1.234,5\nb;8;0,125\nTOTAL;12 010;617\n",
		"note says total":   "name,cpu_milli,price,note\né,12000,1234.5,\nb,8,0.125,Total\n",
		"team is Total":     "team,name,cpu_milli,price\nx,é,12000,1234.5\nTotal,b,8,0.125\n",
		"other header":      "Price ,Note,CPU Milli,NAME\n1234.5,,12000, é \n0.125,x,8,b\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(t, content)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff([]job{{"é", 12000, 1234.5}, {"b", 8, 0.125}}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDataMayBeNamedLikeTotals(t *testing.T) {
	got, err := read(t, "name,cpu_milli,price\nsum,7,1\na,1,5\nmean,3,9\n")
	if diff := cmp.Diff([]job{{"sum", 7, 1}, {"a", 1, 5}, {"mean", 3, 9}}, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestAColumnSettlesItsMarks(t *testing.T) {
	for other, want := range map[string][2]float64{"0.5": {1.234, 5678}, "1234,5": {1234, 5.678}} {
		jobs, err := read(t, "name\tcpu_milli\tprice\na\t1\t1.234\nb\t1\t5,678\nc\t1\t"+other+"\n\n")
		if err != nil || [2]float64{jobs[0].Price, jobs[1].Price} != want {
			t.Errorf("beside %s got %v and %v, want %v", other, jobs, err, want)
		}
	}
}

func TestErrorsNameCauseAndRemedy(t *testing.T) {
	const header = "name,cpu_milli,price\n"
	for name, c := range map[string]struct{ content, want string }{
		"empty":            {"", "jobs.csv is empty; it needs a header"},
		"no header":        {"a,1,2\n", "jobs.csv has no header"},
		"no rows":          {header, "no rows below its header on line 1"},
		"missing column":   {"Title\nname;price\n", "jobs.csv, line 2: the header lacks cpu_milli"},
		"column twice":     {"name,cpu_milli,price,Price\n", "two columns are named price"},
		"unit":             {header + "\na,4 cores,1\n", `jobs.csv, line 3: cpu_milli is "4 cores": write a number`},
		"not a number":     {header + "a,1,NaN\n", `price is "NaN": write a number`},
		"short row":        {header + "a,1\n", `price is "": write a number`},
		"fraction":         {header + "a,1.5,1\n", "write a whole number"},
		"negative":         {header + "a,-1,1\n", "write a number from 0 to 1000000"},
		"point in whole":   {header + "a,12.000,1\n", "may set off thousands or decimals"},
		"mixed marks":      {"name;cpu_milli;price\na;1;1,234\nb;1;0.5\nc;1;0,5\n", "may set off thousands or decimals"},
		"ambiguous comma":  {"name;cpu_milli;price\na;1;1,234\n", "may set off thousands or decimals"},
		"unquoted comma":   {header + "a,12,000,1\n", "line 2: the row has 4 cells and the header 3"},
		"named total":      {header + "a,1,5\nTotal,1,9\n", `line 3: the row says "Total", and could be either totals or data; delete it`},
		"a twin named sum": {header + "a,1,5\nsum,1,5\n", "could be either"},
		"totals, a footer": {header + "a,1,5\nb,2,5\nTotal,3,10\nExported in May\n", `line 4: the row says "Total"`},
		"whole averages":   {header + "a,1,5\nb,3,7\nAverage,2,6\n", `line 4: the row says "Average"`},
		"a subtotal":       {header + "a,1,5\nSubtotal,1,5\nb,3,7\n", `line 3: the row says "Subtotal"`},
		"a footer":         {header + "a,1,5\nExported in May\n", "or delete the row, if it is a note"},
		"total and a gap":  {header + "a,1,5\nTotal,2,\n", "could be either"},
		"total and means":  {header + "a,1,5\nb,1,5\nTotal,1,\n", "could be either"},
		"total and name":   {"team," + header + "x,a,1,5\nTotal,b,1,5\n", "could be either"},
		"open quote":       {header + "a,1,1\n\"b,1,1\nc,1,1\n", "line 3: extraneous or missing \""},
		"too many rows":    {header + strings.Repeat("a,1,1\n", 4), "more than 3 rows"},
		"long line":        {header + strings.Repeat(",", 1<<20), "line 2: longer than 256 KiB"},
		"too large":        {strings.Repeat(" ", table.MaxBytes+1), "larger than 64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := read(t, c.content); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}
