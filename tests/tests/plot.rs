//! Tests `trainer plot`.

use end_to_end::Workshop;
use serde_json::json;

const CLEAN: &str = "Episode,Env,TotalEnvInteracts,AvgEpRet,SurrObj,EntCoef,Seed
1,Hopper,500000,1.5,clipping,0.2,1
2,Hopper,1000000,10.5,clipping,0.2,1
1,Hopper,500000,-2.5,clipping,0.2,2
2,Hopper,1000000,20.5,clipping,0.2,2
1,Hopper,1000000,3.25,kl-penalty,0.2,1
1,<b>&Walker,2048,7,clipping,0.2,1
";
const PLOT: &str = "trainer plot --learning-curve-csv log.csv --save-figure-path out/figure.svg";

fn figure(workshop: &Workshop, table: &str) -> String {
    workshop.write("log.csv", table);
    workshop.run(PLOT);
    workshop.text("out/figure.svg")
}

#[test]
fn each_environment_gets_a_panel_and_each_objective_a_line() {
    let workshop = Workshop::default();
    let svg = figure(&workshop, CLEAN);
    assert!(
        ["Hopper", "&lt;b&gt;&amp;Walker", "clipping", "kl-penalty"].iter().all(|text| svg.contains(text))
    );
    let expected = json!({"env": "Hopper", "label": "clipping", "seeds": 2, "steps": 1_000_000, "mean_return": 15.5, "std_return": 5.0});
    assert_eq!(workshop.json(PLOT)["lines"][1], expected);
    workshop.run("trainer plot --learning-curve-csv log.csv --save-figure-path figure.PNG");
    assert!(workshop.read("figure.PNG").starts_with(b"\x89PNG"));
    workshop.fails(
        "trainer plot --learning-curve-csv log.csv --save-figure-path log.csv",
        "must end in .png or .svg",
    );
}

#[test]
fn runs_with_another_entropy_bonus_are_not_averaged_in() {
    let svg = figure(&Workshop::default(), &CLEAN.replace("0.2,2", "0,2"));
    assert!(svg.contains("clipping, entropy 0.2") && svg.contains("clipping, entropy 0\n"));
}

#[test]
fn seeds_that_logged_at_other_steps_are_interpolated() {
    let workshop = Workshop::default();
    let aligned = figure(
        &workshop,
        &format!("{CLEAN}3,Hopper,750000,6,clipping,0.2,1\n3,Hopper,750000,50,clipping,0.2,2"),
    );
    assert!(aligned == figure(&workshop, &format!("{CLEAN}3,Hopper,750000,50,clipping,0.2,2")));
}

#[test]
fn a_line_ends_with_its_shortest_seed() {
    let workshop = Workshop::default();
    let expected = figure(&workshop, CLEAN);
    assert!(figure(&workshop, &format!("{CLEAN}3,Hopper,2000000,99,clipping,0.2,1")) == expected);
}

#[test]
fn different_runs_with_one_seed_and_label_get_a_warning() {
    let workshop = Workshop::default();
    for (again, warns) in [(CLEAN.into(), false), (CLEAN.replace("10.5", "11"), true)] {
        workshop.write("log.csv", format!("{CLEAN}{again}"));
        assert_eq!(workshop.notes(PLOT).contains("Hopper, clipping: different runs share a seed"), warns);
    }
}

#[test]
fn tables_as_people_save_them_give_the_same_figure() {
    let workshop = Workshop::default();
    let reversed = CLEAN.lines().map(|line| line.rsplit(',').collect::<Vec<_>>().join(", ") + "\n");
    let expected = figure(&workshop, CLEAN);
    for table in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t"),
        CLEAN.replace('\n', ",,\n\n,,,,,,,,\n"),
        format!("My runs; December,,,\n\n{CLEAN}"),
        CLEAN.replace("AvgEpRet", "avgepret").replace("Env,", "ENV,"),
        CLEAN.replace("Hopper,1000000,20.5,clipping", "HOPPER,1000000,20.5,Clipping"),
        reversed.collect(),
        CLEAN.replace("1000000", "1e6").replace("500000", "500_000"),
        CLEAN.repeat(2),
    ] {
        assert!(figure(&workshop, &table) == expected, "{table}");
    }
}

#[test]
fn a_table_that_is_wrong_or_ambiguous_is_refused_with_its_line() {
    let workshop = Workshop::default();
    let european = CLEAN.replace(',', ";").replace('.', ",");
    for (table, cause) in [
        (CLEAN.replace("10.5", "10,5"), "line 3: it has 8 cells, and the header 7"),
        (CLEAN.replace("10.5", "\"1,050\""), "line 3: `AvgEpRet` is `1,050`"),
        (european.replace("20,5", "1.205"), "line 5: `AvgEpRet` is `1.205`"),
        (format!("Title\n\n{}", european.replace("2048", "2.000")), "line 9: `TotalEnvInteracts` is `2.000`"),
        (CLEAN.replace("3.25", "nan").replace('\n', "\r\n\r\n"), "line 11: `AvgEpRet` is `nan`"),
        (CLEAN.replace("kl-penalty", ""), "line 6: `SurrObj` is empty"),
        (CLEAN.replace("Seed", "Sed"), "line 1: the header has no column `Seed`"),
        (CLEAN.lines().next().unwrap().into(), "no rows below its header"),
        (String::new(), "is a header with the columns"),
    ] {
        workshop.write("log.csv", table);
        workshop.fails(PLOT, cause);
    }
    assert!(!workshop.path("out").exists());
}
