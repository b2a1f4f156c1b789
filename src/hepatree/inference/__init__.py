"""From a CT and a trained model to masks on the CT's grid."""
