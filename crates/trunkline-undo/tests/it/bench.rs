//! `cargo test --release -p trunkline-undo -- --ignored --nocapture`

use std::fs;
use std::time::{Duration, Instant};

use crate::{Desk, shell};

#[tokio::test]
#[ignore = "a measurement"]
async fn a_write_among_50_000_files_against_git_status() {
    let desk = Desk::new(&trunkline_testkit::Place::sqlite(), "").await;
    for number in 0..50_000 {
        let folder = desk.notes.join(format!("{}/{}", number / 1000, number / 50 % 20));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{number}.txt")), format!("{number}\n").repeat(50)).unwrap();
    }
    let git = "git --git-dir=../git --work-tree=. -c user.name=a -c user.email=a@example.com -c gc.auto=0";
    shell(&desk.notes, &format!("sleep 1; {git} init -q; {git} add .; {git} commit -qm all"));
    let start = Instant::now();
    desk.call("first", async {}).await.unwrap();
    println!("first call: {:?}", start.elapsed());

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..21 {
        let (file, start) = (desk.notes.join("7/7/note.txt"), Instant::now());
        desk.call(&round.to_string(), async move { fs::write(file, round.to_string()).unwrap() })
            .await
            .unwrap();
        ours.push(start.elapsed());
        let start = Instant::now();
        shell(&desk.notes, &format!("{git} status > /dev/null"));
        theirs.push(start.elapsed());
    }
    assert_eq!(desk.changed("20").await, ["note.txt"]);
    let median = |mut times: Vec<Duration>| *times.select_nth_unstable(10).1;
    println!("covered write: {:?}; git status: {:?}", median(ours), median(theirs));
}
