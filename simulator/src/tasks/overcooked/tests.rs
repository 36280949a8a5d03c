//! Tests of the rules, of partners and of layout files.

use std::sync::Arc;

use super::Action::{East, Interact, North, South, Stay, West};
use super::*;

const POT: usize = 2;
const WAITING: Soup = Soup { onions: 2, tomatoes: 0, ticks_left: None };

/// The first cook faces the pot, and the second stands to its right.
fn at_the_pot(rules: Rules) -> Game {
    let layout = Layout::new(Plan::classic("cramped_room").unwrap()).unwrap();
    let mut game = Game::new(Arc::new(layout), rules, HORIZON);
    [East, North].into_iter().for_each(|action| _ = game.step([action, Stay]));
    game.items[POT] = Some(Item::Soup(WAITING));
    game
}

fn steps_until_soup(game: &mut Game) -> Option<usize> {
    game.cooks[0].held = Some(Item::Dish);
    (1..100).find(|_| game.step([Interact, Stay]).shaped == [5, 0])
}

#[test]
fn a_full_pot_starts_by_itself_under_the_old_rules_alone() {
    for (rules, wait) in [(Rules::Old, Some(20)), (Rules::New, None)] {
        let mut game = at_the_pot(rules);
        game.cooks[0].held = Some(Item::Onion);
        assert_eq!(game.step([Interact, Stay]).shaped, [3, 0]);
        assert_eq!(steps_until_soup(&mut game), wait);
    }
}

#[test]
fn empty_hands_start_a_pot_under_the_new_rules_alone_and_a_soup_not_ordered_earns_nothing() {
    let [mut old, mut new] = [Rules::Old, Rules::New].map(at_the_pot);
    for (game, wait) in [(&mut old, None), (&mut new, Some(20))] {
        game.step([Interact, Stay]);
        assert_eq!(steps_until_soup(game), wait);
    }
    let score: u32 = [South, East, South, Interact].map(|action| new.step([action, Stay]).score).iter().sum();
    assert_eq!((score, new.cooks[0].held), (0, None));
}

#[test]
fn cooks_neither_meet_nor_swap_but_may_follow_each_other() {
    let after = |steps: &[[Action; 2]]| {
        let mut game = at_the_pot(Rules::Old);
        steps.iter().for_each(|&actions| _ = game.step(actions));
        game.cooks.map(|cook| (game.layout().position(cook.cell), cook.facing))
    };
    assert_eq!(after(&[[East, West]]), [([2, 1], Direction::East), ([3, 1], Direction::West)]);
    assert_eq!(after(&[[West, Stay], [East, West]]), [([1, 1], Direction::East), ([3, 1], Direction::West)]);
    assert_eq!(after(&[[West, West]]), [([1, 1], Direction::West), ([2, 1], Direction::West)]);
}

fn kitchen(partner: Option<PartnerSeat>) -> Kitchen {
    let annealing = Annealing { shaping_horizon: 0.5, partner_ramp: 0.4 };
    Kitchen { partner, annealing, ..Kitchen::new(IDS[0], None).unwrap() }
}

#[test]
fn shaping_goes_to_the_cook_who_acted_and_fades_over_a_run() {
    for (progress, bonus) in [(None, 0.0), (Some(0.0), 3.0), (Some(0.25), 1.5), (Some(0.75), 0.0)] {
        let (mut env, mut observation) = (kitchen(None).env(), [0.0; 192]);
        progress.into_iter().for_each(|progress| env.set_progress(progress));
        env.reset(0, &mut observation).unwrap();
        for action in [East, Interact, West, North, Interact] {
            let step = env.step(&[Stay, action].map(|action| f32::from(action as u8)), &mut observation);
            assert_eq!(step.unwrap().reward, 0.0);
        }
        assert_eq!([env.shaped_reward(0), env.shaped_reward(1)], [0.0, bonus]);
    }
}

#[test]
fn a_partner_plays_ever_more_often_and_in_either_seat() {
    struct Idler;
    impl Player for Idler {
        fn reset(&mut self, _: u64) -> Result<(), crate::Error> {
            Ok(())
        }
        fn act(&mut self, _: &Game, _: usize) -> Result<Action, crate::Error> {
            Ok(Stay)
        }
    }
    let mut env = kitchen(Some(PartnerSeat { make: Arc::new(|| Box::new(Idler)), learner_seat: None })).env();
    for (progress, expected) in [(0.0, 0..=0), (0.1, 1150..=1350), (0.6, 5000..=5000)] {
        env.set_progress(progress);
        for seat in 0..2 {
            let is_taken = |&seed: &u64| env.reset(seed, &mut [0.0; 192]).is_ok() && !env.is_controlled(seat);
            let taken = (0..10_000).filter(is_taken).count();
            assert!(expected.contains(&taken), "{taken} at {progress}");
        }
    }
}

#[test]
fn a_bare_grid_and_a_dictionary_give_the_same_kitchen() {
    let dictionary = r#"# The smallest one.
    {
        'grid': """XXPXX
                   O  2O
                   X1  X
                   XDXSX""",
        "start_all_orders": [{"ingredients": ["onion", "onion", "onion"]},],
        "rew_shaping_params": None,
    }"#;
    for text in
        [dictionary, "\nXXPXX  \nO..2O\nX1  X\nXDXSX\n\n", "# {mine}\nxxpxx # a pot\no..2o\nx1..x\nxdxsx"]
    {
        assert!(Plan::parse("mine", text).unwrap().is_same_kitchen(&Plan::classic("cramped_room").unwrap()));
    }
}

#[test]
fn a_bad_layout_is_refused_with_its_fault() {
    let keyed = |keys: &str| format!("{{'grid': 'XPX\\nO1D\\nX2X\\nXSX', {keys}}}");
    for (text, cause) in [
        ("".into(), "no grid"),
        ("XPX\nO1D\nX2XX\nXSX".into(), "row 3 of the grid has 4 cells"),
        ("XPX\nO1D\nX2.\nXSX".into(), "row 3, column 3 of the grid is floor on the border"),
        ("XPX\nO1D\nXéX\nXSX".into(), "row 3, column 2 of the grid is 'É'"),
        ("XPX\nO1D\nX1X\nXSX".into(), "exactly one `1`"),
        ("XPX\nO1D\nX2X\nXXX".into(), "no hatch"),
        ("X".repeat(33), "the limit is 32"),
        (keyed("'cook_tim': 3"), "unknown field `cook_tim`"),
        (keyed("'cook_time': 300"), "at most 255 ticks"),
        (keyed("'cook_time': 0"), "at least 1 tick"),
        (keyed("'onion_value': 3"), "one for the other"),
        (keyed("'recipe_times': [3]"), "one entry for each"),
        (keyed("'start_all_orders': [{'ingredients': []}]"), "from 1 to 3 ingredients"),
    ] {
        let error = Plan::parse("mine", &text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_kitchen_in_which_nothing_can_be_scored_is_refused() {
    let small = "{'grid': 'XPX\\nO1D\\nX2X\\nXSX', 'start_all_orders': [{'ingredients': ['onion']}]}";
    let check = |text, rules| Layout::new(Plan::parse("mine", text).unwrap()).unwrap().check_can_score(rules);
    for (text, cause) in
        [("XPX\nT1D\nX2X\nXSX", "ingredients"), ("XPXX\nO1DS\nX2XX\nXXXX", "a hatch"), (small, "--rules new")]
    {
        assert!(check(text, Rules::Old).unwrap_err().to_string().contains(cause), "{text}");
    }
    assert!(check(small, Rules::New).is_ok());
}
