import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import Certificate, GaussianPrior, NotRigorousWarning, bounds, certify
from skpacbayes.model_selection import NoSplit, bound_scorer
from skpacbayes.risks import ClassError, Cost, GroupError, PredictionError

from ..helpers import people, quick

X, Y, WHO = people()
PRIORS = ["learned", "random", GaussianPrior([np.zeros((5, 1))], 1.0)]


def test_the_split_counts_subjects_and_keeps_them_whole():
    clf = quick().fit(X, Y, subjects=WHO)
    aside = np.unique(WHO[clf.prior_indices_])
    assert np.isin(WHO, aside).sum() == len(clf.prior_indices_)
    more = np.r_[: len(Y), np.repeat(np.flatnonzero(~np.isin(WHO, aside)), 9)]
    again = quick().fit(X[more], Y[more], subjects=WHO[more])
    np.testing.assert_array_equal(again.prior_indices_, clf.prior_indices_)
    np.testing.assert_array_equal(again.pretrained_weights_[0], clf.pretrained_weights_[0])


def test_each_subject_counts_once_and_is_remembered():
    clf = quick().fit(X, Y, subjects=WHO)
    scored = pd.DataFrame({"wrong": clf.predict(X) != Y, "who": WHO, "y": Y})
    scored = scored.drop(clf.prior_indices_)
    for risk, rows in (("error", scored), (ClassError(1), scored[scored.y == 1])):
        means = rows.groupby("who").wrong.mean().to_numpy()
        certificate = pickle.loads(pickle.dumps(clf)).certify(X, Y, risk=risk)
        assert (certificate.n_samples, certificate.unit) == (len(means), "subject")
        assert certificate.bound == pytest.approx(bounds.gaffke(means, 0.95 * 0.05))
        assert "not about pooled rows" in " ".join(str(certificate).split())
        assert Certificate.from_dict(certificate.to_dict()) == certificate


@pytest.mark.parametrize("prior", PRIORS)
def test_every_risk_is_covered_for_every_prior(prior):
    risks = ["error", PredictionError(1), GroupError(lambda X: X[:, 3] > 0), Cost([[0, 1], [3, 0]])]
    clf = quick(prior=prior, max_epochs=20).fit(X, Y, subjects=WHO)
    X_new, y_new, who = people(2000, seed=1)
    weights = 1 / np.bincount(who)[who]
    for model, joint in ((clf, clf.certify(X, Y, risk=risks)), clf.derandomize(X, Y, risk=risks)):
        said = model.predict(X_new)
        assert joint["error"].n_samples == 100 - len(np.unique(WHO[clf.prior_indices_]))
        assert np.average(said != y_new, weights=weights) < joint["error"].bound < 0.7
        truth = np.average(y_new != 1, weights=weights * (said == 1))
        assert truth < joint["prediction_error[1]"].bound
        assert joint["prediction_error[1]"].inequality in ("gaffke", "ratio of two bounds")


def test_a_posterior_has_one_term_for_each_subject_and_pass():
    evidence = quick(prior="random", preprocessor=None).fit(X, Y).evidence(X, Y, subjects=WHO)
    assert (evidence.n_samples, evidence.n_terms) == (100, 100 * 500)
    assert evidence.certify().bound > bounds.maurer(evidence.mean_loss, evidence.kl, 100, 0.05)


def test_names_types_and_order_change_nothing():
    clf, order = quick().fit(X, Y, subjects=WHO), np.random.default_rng(0).permutation(len(Y))
    expected = clf.certify(X, Y)
    for names in ([f"p{i}" for i in WHO], 2**62 + WHO, pd.Categorical(WHO), WHO / 1):
        assert clf.certify(X[order], Y[order], subjects=np.asarray(names)[order]) == expected


def test_the_split_of_subjects_ignores_the_order_of_the_rows():
    """The order of first appearance in shuffled rows would favour subjects with many rows."""
    order = np.random.default_rng(0).permutation(len(Y))
    aside = set(WHO[quick().fit(X, Y, subjects=WHO).prior_indices_])
    for names in (WHO / 1, [f"{i:05d}" for i in WHO]):
        clf = quick().fit(X[order], Y[order], subjects=np.asarray(names)[order])
        assert set(WHO[order][clf.prior_indices_]) == aside


def test_subjects_that_fit_did_not_respect_are_refused():
    with pytest.raises(ValueError, match="Fit again with subjects="):
        quick().fit(X, Y).certify(X, Y, subjects=WHO)
    with pytest.raises(ValueError, match="Fit again with subjects="):
        quick().fit(X, Y, subjects=WHO).derandomize(X, Y, subjects=WHO // 2)
    unsplit = quick(prior="random", preprocessor=None).fit(X, Y, subjects=WHO)
    assert unsplit.certify(X, Y, subjects=WHO // 2).n_samples == 50
    with pytest.raises(ValueError, match="divide one"):
        unsplit.certify(X, Y, subjects=np.arange(len(Y)))


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        ("patient", "not a name"),
        (WHO[1:], "one value for each"),
        (np.where(WHO == 3, np.nan, WHO), "missing in row"),
        (np.zeros(len(Y)), "only one subject"),
    ],
)
def test_bad_subjects_are_refused(subjects, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, Y, subjects=subjects)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("options", [{"cv": 2}, {"cv": NoSplit(), "scoring": bound_scorer}])
def test_through_a_search_over_a_pipeline(routing, options):
    grid = {"pacbayesmlpclassifier__batch_size": [32, 64]}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick()), grid, **options)
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, Y, **{"subjects" if routing else "pacbayesmlpclassifier__subjects": WHO})
        certificate = certify(search, X, Y, subjects=WHO)
    assert (certificate.unit, certificate.n_samples) == ("subject", 50)
    assert certificate == certify(search, X, Y)


def test_a_search_that_splits_by_group_must_pass_the_subjects_on():
    search = GridSearchCV(quick(), {"batch_size": [32]}, cv=GroupKFold(2))
    with pytest.warns(NotRigorousWarning, match="subjects= too"):
        assert not certify(search.fit(X, Y, groups=WHO), X, Y).rigorous
    assert certify(search.fit(X, Y, groups=WHO, subjects=WHO), X, Y).rigorous


def test_a_holdout_of_subjects_is_not_fooled_by_their_order():
    model, (X_new, y_new, who) = LogisticRegression().fit(X, Y), people(seed=1)
    means = pd.Series(model.predict(X_new) != y_new).groupby(who).mean().to_numpy()
    order = np.argsort(means[who])
    found = certify(model, X_new[order], y_new[order], holdout=True, subjects=who[order])
    assert found.bound == pytest.approx(bounds.gaffke(means, 0.05))


def test_new_speakers_are_covered(shared_data):
    table = pd.read_csv(shared_data / "subjects" / "vowel.csv")
    old = table.speaker.isin(table.speaker.unique()[:11])
    X, y = table.drop(columns=["speaker", "label"]), table.label
    clf = quick(hidden_layer_sizes=32).fit(X[old], y[old], subjects=table.speaker[old])
    assert 1 - clf.score(X[~old], y[~old]) < clf.certify(X[old], y[old]).bound
