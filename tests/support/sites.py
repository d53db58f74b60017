"""The users of a site, each with a model under users/."""

from synthetic import message

from spamnb import Classifier
from spamnb.model.admin.site import rebuild
from spamnb.model.admin.users import Users
from spamnb.model.model import Model


def user(name, site=None):
    return Classifier(f"users/{name}/model.db", site_db=site)


def correct(name, label, numbers, kind=None):
    with user(name) as classifier:
        mail = [message(kind or label, number) for number in numbers]
        classifier.learn_many(mail, [label] * len(mail), correct=True)


def rebuilt(site, share=0.1):
    with Model(str(site)) as model:
        return rebuild(model, Users("users"), share=share, most=50_000)
