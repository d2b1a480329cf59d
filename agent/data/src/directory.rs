//! The one rule for which VM a name or an id means, in a cluster file, a trace and a live cluster alike.

use std::collections::HashMap;

use icu_normalizer::ComposingNormalizerBorrowed;

/// A name without what saving or typing it may change: letter case, and how accents are composed.
pub fn folded(name: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(name).to_lowercase()
}

/// Whether an id is that of a Proxmox container.
pub fn is_container(id: &str) -> bool {
    id.starts_with("lxc/")
}

/// The ways to spell a VM, from the surest to the loosest. The first that finds any VM decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Spelling {
    Id,
    Name,
    FoldedId,
    /// People call Proxmox's `qemu/100` just 100.
    Number,
    FoldedName,
}

impl Spelling {
    const ALL: [Self; 5] = [Self::Id, Self::Name, Self::FoldedId, Self::Number, Self::FoldedName];

    fn of(self, id: &str, name: &str) -> Option<String> {
        match self {
            Self::Id => Some(id.into()),
            Self::Name => Some(name.into()),
            Self::FoldedId => Some(folded(id)),
            Self::Number => id.split_once('/').map(|(_, number)| number.into()),
            Self::FoldedName => Some(folded(name)),
        }
    }
}

/// A list of VMs, each an id and a name, to look up by position. A VM with no id of its own has its name as its id.
#[derive(Clone, Debug, Default)]
pub struct Directory {
    positions: HashMap<(Spelling, String), Vec<usize>>,
    has_own_id: Vec<bool>,
}

impl Directory {
    /// The directory of these pairs of id and name.
    pub fn new<'a>(vms: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut directory = Self::default();
        for (position, (id, name)) in vms.into_iter().enumerate() {
            directory.has_own_id.push(id != name);
            for (spelling, key) in Spelling::ALL.into_iter().filter_map(|way| Some((way, way.of(id, name)?))) {
                directory.positions.entry((spelling, key)).or_default().push(position);
            }
        }
        directory
    }

    fn spelled(&self, spelling: Spelling, key: String) -> &[usize] {
        self.positions.get(&(spelling, key)).map_or(&[], Vec::as_slice)
    }

    /// The VMs that a person means by an id or a name. A name that several VMs share stands for them all.
    pub fn find(&self, word: &str) -> &[usize] {
        let as_typed = |spelling| match spelling {
            Spelling::FoldedId | Spelling::FoldedName => self.spelled(spelling, folded(word)),
            _ => self.spelled(spelling, word.into()),
        };
        Spelling::ALL.into_iter().map(as_typed).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The VMs that a rule about this id and name holds for. It outlives the id: a restored VM keeps its pin.
    pub fn governed(&self, id: &str, name: &str) -> &[usize] {
        [id, name].into_iter().map(|word| self.find(word)).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// For each VM of another list, the position of the same VM here. No two get the same one.
    ///
    /// A name matches only if it is unique on both sides, and never between two VMs that each have an id of their own:
    /// one VM must not inherit another's history.
    pub fn pair<'a>(&self, others: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Option<usize>> {
        let others: Vec<(&str, &str)> = others.into_iter().collect();
        let theirs = Self::new(others.iter().copied());
        let mut paired = vec![None; others.len()];
        let mut taken = vec![false; self.has_own_id.len()];
        for spelling in Spelling::ALL {
            for (&(id, name), paired) in others.iter().zip(&mut paired).filter(|(_, paired)| paired.is_none()) {
                // A bare number stands where the other side has an id.
                let Some(key) = spelling.of(id, name).or_else(|| (id == name).then(|| id.into())) else { continue };
                let is_unique = theirs.spelled(spelling, key.clone()).len() <= 1;
                let &[ours] = self.spelled(spelling, key) else { continue };
                let is_by_id = matches!(spelling, Spelling::Id | Spelling::FoldedId);
                if is_unique && !taken[ours] && (is_by_id || id == name || !self.has_own_id[ours]) {
                    (*paired, taken[ours]) = (Some(ours), true);
                }
            }
        }
        paired
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory() -> Directory {
        Directory::new([("qemu/100", "web"), ("AB-12", "Café"), ("qemu/7", "twin"), ("qemu/8", "twin"), ("db", "db")])
    }

    #[test]
    fn a_vm_is_found_however_it_is_typed() {
        let directory = directory();
        for (word, expected) in
            [("WEB", &[0][..]), ("100", &[0]), ("ab-12", &[1]), ("cafe\u{301}", &[1]), ("Twin", &[2, 3])]
        {
            assert_eq!(directory.find(word), expected, "{word}");
        }
        assert!(directory.find("we").is_empty());
    }

    #[test]
    fn a_rule_outlives_an_id_and_history_does_not() {
        assert_eq!(directory().governed("qemu/99", "web"), [0]);
        let others = [("qemu/99", "web"), ("ab-12", "x"), ("twin", "twin"), ("qemu/5", "DB"), ("8", "8")];
        assert_eq!(directory().pair(others), [None, Some(1), None, Some(4), Some(3)]);
    }

    #[test]
    fn the_exact_spelling_wins_and_no_vm_is_paired_twice() {
        assert_eq!(directory().pair([("DB", "DB"), ("db", "db")]), [None, Some(4)]);
    }
}
